"""Creates the stages, identically for a live run and for offline analysis.

Imports are lazy, so that a live process loads only the libraries of its own stage.
"""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from fera_live.analysis.inference import create_default_backend
from fera_live.analysis.model_selection.paths import (
    MOVEMENT_FILE,
    SHIPPED_MOVES,
    WEIGHTS_DIRECTORY,
    load_shipped_priority_params,
)
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Touch
from fera_live.bus.stage import Stage
from fera_live.core.fencing import Weapon
from fera_live.core.piste_profile import LampRegions

if TYPE_CHECKING:
    from fera_live.analysis.model_selection.selection import InferenceConfig
    from fera_live.analysis.moves.network import MoveModel
    from fera_live.analysis.pose.networks import PersonDetector, PoseEstimator
    from fera_live.analysis.referee.motion_ensemble import MotionEnsemble
    from fera_live.history.store.database import Store


def create_pose_stage(inference_config: InferenceConfig) -> Stage:
    from fera_live.analysis.pose.stage import PoseStage

    return PoseStage(*load_pose_networks(inference_config))


def create_moves_stage(model_path: Path = SHIPPED_MOVES, hit_times_s: Sequence[float] | None = None) -> Stage:
    from fera_live.analysis.moves.stage import MovesStage
    from fera_live.analysis.moves.windows import WindowConfig

    return MovesStage(load_move_network(model_path), WindowConfig(), hit_times_s)


def create_touch_stages(regions: LampRegions, manual_touches: Sequence[Touch], weapon: Weapon = "foil") -> list[Stage]:
    from fera_live.analysis.touch.hit_detection_stage import HitDetectionStage
    from fera_live.analysis.touch.stage import TouchStage

    return [HitDetectionStage(regions, weapon), TouchStage(manual_touches)]


def create_recorder_stage(store: Store, run: str, buffer_directory: Path | None = None) -> Stage:
    from fera_live.history.recorder.stage import RecorderStage

    return RecorderStage(partial(store.get_clip_path, run), buffer_directory)


def create_referee_stage(call_config: CallConfig) -> Stage:
    from fera_live.analysis.explanation.explainer import LanguageModelExplainer
    from fera_live.analysis.referee.judge import PhraseJudge
    from fera_live.analysis.referee.stage import RefereeStage

    priority_params = call_config.priority_params or load_shipped_priority_params()
    judge = PhraseJudge(load_motion_ensemble(), priority_params, call_config)
    return RefereeStage(judge, LanguageModelExplainer(call_config))


@cache
def load_motion_ensemble() -> MotionEnsemble:
    from fera_live.analysis.referee.motion_ensemble import MotionEnsemble

    return MotionEnsemble(create_default_backend(), WEIGHTS_DIRECTORY / MOVEMENT_FILE)


@cache
def load_pose_networks(inference_config: InferenceConfig) -> tuple[PersonDetector, PoseEstimator]:
    from fera_live.analysis.model_selection.loading import load_pose_networks

    return load_pose_networks(inference_config)


@cache
def load_move_network(model_path: Path) -> MoveModel:
    from fera_live.analysis.moves.network import load_move_model

    return load_move_model(create_default_backend(), model_path)
