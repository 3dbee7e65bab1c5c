"""`analyze`: prints the calls for recordings, sequentially or as a resumable, parallel batch."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fera_live.cli import options
from fera_live.cli.output import ErrorCollector, add_video_task, create_progress, print_call, print_error, print_status
from fera_live.core.errors import InputError, ReportedError

if TYPE_CHECKING:
    from fera_live.runtime.batch.chapters import ChapterNames
    from fera_live.runtime.batch.job import LocatedCall

MAX_JOBS = 61  # the limit of ProcessPoolExecutor on Windows


def analyze_recordings(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Videos, tracks (.npz), timelines (.json), or folders.")
    ],
    weapon: options.WeaponOption = "foil",
    language: options.LanguageOption = "en",
    confidence: options.Confidence = None,
    lm: options.LanguageModel = None,
    lamps: options.LampsOption = None,
    buzzer: options.BuzzerOption = None,
    touch: options.Touches = None,
    camera_delay: options.CameraDelay = None,
    slow_motion: options.SlowMotion = None,
    models: options.Models = None,
    save: Annotated[
        bool, typer.Option("--save", help="Also keep each video in the history, as a bout with replays.")
    ] = False,
    store: options.StoreOption = None,
    jobs: Annotated[int, typer.Option(min=1, max=MAX_JOBS, metavar="N", help="Recordings at a time.")] = 1,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Share them out on this Ray cluster.")] = None,
    jsonl: options.Jsonl = False,
) -> None:
    """Call every touch in recordings, as fast as this machine can."""
    from fera_live.runtime.batch.chapters import group_chapters
    from fera_live.runtime.batch.discovery import list_recordings
    from fera_live.runtime.batch.job import AnalysisJob
    from fera_live.runtime.offline import RecordingAnalyzer

    regions, manual_touches = options.parse_touch_options(lamps, touch)
    call_config = options.apply_fitted_model(options.parse_call_config(weapon, language, confidence, lm), store)
    if store and not (save or call_config.priority_params):
        raise InputError(f"--store: nothing has been learnt there for {weapon}; to save in that store, add --save")
    if ray and (save or jobs > 1):
        raise InputError(f"--ray: cannot be combined with {'--save' if save else '--jobs'}, which runs on this machine")
    video_options = {"--save": save, "--buzzer": buzzer is not None, "--slow-motion": slow_motion is not None}
    files = list_recordings(inputs, next((option for option, is_set in video_options.items() if is_set), None))
    recordings = group_chapters(files)
    store_directory = options.get_store_directory(store).absolute() if save else None
    job = AnalysisJob(
        RecordingAnalyzer(models and models.absolute()),
        call_config,
        regions,
        manual_touches,
        buzzer,
        store_directory,
        camera_delay,
        slow_motion,
    )
    with ErrorCollector() as errors, _check_and_back_up_store(store_directory), create_progress() as progress:
        if files != inputs or jobs > 1 or ray:
            from fera_live.runtime.batch.runner import run_batch

            results = progress.track(run_batch(job, recordings, jobs, ray), len(recordings), description="Recordings")
            for names, result in zip(recordings, results, strict=True):
                for warning in result.warnings:
                    print_error(warning)
                with errors.collect_errors():
                    if result.calls or not result.error_message:
                        _print_calls(names, result.calls, jsonl)
                    if result.error_message:
                        raise ReportedError(result.error_message)
        else:
            job.analyzer.on_progress = add_video_task(progress)
            for names in recordings:
                with errors.collect_errors():
                    _print_calls(names, job.analyze_recording(names), jsonl)


def _check_and_back_up_store(directory: Path | None) -> contextlib.AbstractContextManager[None]:
    if directory is None:
        return contextlib.nullcontext()
    from fera_live.history.store.recovery.rebuild import check_and_back_up_store

    return check_and_back_up_store(directory)


def _print_calls(names: ChapterNames, calls: Iterable[LocatedCall], jsonl: bool) -> None:
    call = bout = None
    name = " + ".join(names)
    for call, chapter_index, bout in calls:
        print_call(names[chapter_index], call, jsonl, **({"bout": bout} if bout else {}))
    if call is None:
        print_status(f"{name}: no touch was found")
    elif bout and not jsonl:
        print_status(f"{name}: saved; `fera-live history` shows it")
