"""The table of a run's worker processes, and their entry point."""

import contextlib
import logging
import os
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TextIO, cast

import psutil

from fera_live.analysis.model_selection.paths import resolve_move_model
from fera_live.bus.stage import Stage
from fera_live.core.errors import ReportedError
from fera_live.core.log import flush_log, log_event, log_failure
from fera_live.core.piste_profile import Profile
from fera_live.core.process import initialize_child_process
from fera_live.history.store.database import Store
from fera_live.runtime import stage_factory
from fera_live.runtime.live.background_stream import BackgroundStream
from fera_live.runtime.live.capture_process import serve_capture
from fera_live.runtime.live.device_errors import DeviceErrorReporter
from fera_live.runtime.live.device_processes import serve_box, serve_microphone
from fera_live.runtime.live.settings import LiveSettings, RunContext, SimulatedSource
from fera_live.runtime.live.worker import RestartRequested, serve_stage


def _create_pose_stage(run: RunContext) -> Stage:
    if run.inference_config:
        import_module("fera_live.analysis.pose.stage")  # dominates the restart time, so it runs at normal priority
        # Inference saturates every core. The lower priority keeps it from delaying lamps and calls.
        psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or psutil.Process().nice() + 7)
        return stage_factory.create_pose_stage(run.inference_config)
    from fera_live.sources.simulator.demo import SimulatedPoseStage

    assert isinstance(run.settings.source, SimulatedSource)
    return SimulatedPoseStage(run.settings.source.seed)


def _create_recorder_stage(run: RunContext) -> Stage:
    with Store(run.server_config.store_directory) as store:
        return stage_factory.create_recorder_stage(store, run.name, run.server_config.temp_directory / "recorder")


def _create_display_stage(run: RunContext) -> Stage:
    from fera_live.history.store.recovery.failover import FailoverStore
    from fera_live.web.display.stage import DisplayStage
    from fera_live.web.server.app import start_server

    store = FailoverStore(run.server_config.store_directory, run.name)
    stage = DisplayStage(PROCESSES, store, run.name, bool(run.settings.box_recording))
    stage.writer.start_thread()
    start_server(run.server_config, run.access, (stage.shared_state, run.name))
    return stage


def _create_touch_stage(run: RunContext) -> Stage:
    from fera_live.analysis.timing.stage import TimingStage
    from fera_live.analysis.touch.stage import TouchStage

    settings = run.settings
    video = settings.source if isinstance(settings.source, Path) else None
    touches = [touch for touch in settings.touches if touch.time_s >= run.start_s]
    return TimingStage(
        TouchStage(touches), settings.profile, video, settings.is_delay_explicit, bool(settings.box_recording)
    )


STAGE_FACTORIES: dict[str, Callable[[RunContext], Stage]] = {
    "pose": _create_pose_stage,
    "moves": lambda run: stage_factory.create_moves_stage(resolve_move_model(run.settings.models)),
    "touch": _create_touch_stage,
    "referee": lambda run: stage_factory.create_referee_stage(run.settings.call_config),
    "recorder": _create_recorder_stage,
    "display": _create_display_stage,
}
DEVICE_LOOPS = {"capture": serve_capture, "box": serve_box, "microphone": serve_microphone}
PROCESSES = ["capture", *STAGE_FACTORIES]  # the workers that every run has
LOG_TIMEOUT_S = 0.2  # for flushing the log at exit
EXIT_CODE_RESTART = 2  # a planned exit, which is not counted as a crash; any error has already been reported


def list_required_processes(settings: LiveSettings, profile: Profile) -> list[str]:
    devices = {"box": profile.box or settings.box_recording, "microphone": profile.microphone}
    return [*PROCESSES, *(name for name, device in devices.items() if device)]


def main(name: str, run: RunContext) -> None:
    stderr = BackgroundStream(sys.stderr)
    initialize_child_process(name, log_stream=cast(TextIO, stderr))
    try:
        if name in DEVICE_LOOPS:
            DEVICE_LOOPS[name](run)
        serve_stage(name, run, STAGE_FACTORIES[name](run))
    except RestartRequested:
        log_event("restart requested", level=logging.DEBUG)
    except ReportedError as error:
        with contextlib.closing(DeviceErrorReporter(run.bus.journal, name)) as reporter:
            reporter.report_error(error)
    except Exception as error:
        log_failure("the process crashed", error)
        raise
    finally:
        flush_log()
    stderr.drain_queue(LOG_TIMEOUT_S)
    # Skips interpreter shutdown, which would hang or crash while a thread is inside a device driver.
    os._exit(EXIT_CODE_RESTART)
