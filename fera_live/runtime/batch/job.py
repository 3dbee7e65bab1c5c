"""The analysis of one recording, as a job that can be sent to another process."""

import logging
from collections.abc import Iterator
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Call, Touch
from fera_live.core.errors import ReportedError
from fera_live.core.piste_profile import LampRegions
from fera_live.formats.touch_option import check_touch_spacing
from fera_live.runtime.batch.chapters import ChapterNames
from fera_live.runtime.buzzer_touches import add_buzzer_touches
from fera_live.runtime.input_clock import read_input_clock
from fera_live.runtime.offline import RecordingAnalyzer
from fera_live.sources.camera.recording import VideoPath


class LocatedCall(NamedTuple):
    call: Call  # its times are player times within the chapter
    chapter_index: int
    bout: int | None  # the bout's id in the store; None if the call was not saved


class JobResult(Struct):
    calls: list[LocatedCall] = []
    warnings: list[str] = []
    error_message: str = ""


class AnalysisJob(NamedTuple):
    """The options of `analyze`, which apply to every recording of a batch."""

    analyzer: RecordingAnalyzer
    call_config: CallConfig
    regions: LampRegions
    manual_touches: tuple[Touch, ...]
    buzzer_s: float | None
    store_directory: Path | None
    camera_delay_s: float | None = None  # None: estimated from each video
    slow_motion: float | None = None  # None: from each video's tag

    def analyze_recording(self, names: ChapterNames) -> Iterator[LocatedCall]:
        path = VideoPath(names[0], later_chapters=map(Path, names[1:]), slow_motion=self.slow_motion)
        clock = read_input_clock(path)
        check_touch_spacing(self.manual_touches, clock.slow_motion)
        buzzer_s = self.buzzer_s and clock.to_real_time(self.buzzer_s)
        touches = add_buzzer_touches(path, buzzer_s, self.regions, clock.to_real_touches(self.manual_touches))
        for call, bout in self._judge_touches(path, touches):
            chapter_index, located_call = clock.locate_call(call)
            yield LocatedCall(located_call, chapter_index, bout)

    def _judge_touches(self, path: Path, touches: tuple[Touch, ...]) -> Iterator[tuple[Call, int | None]]:
        if self.store_directory:
            return self.analyzer.judge_and_save_touches(
                path, self.call_config, self.regions, touches, self.store_directory, self.camera_delay_s
            )
        calls = self.analyzer.judge_touches(path, self.call_config, self.regions, touches, self.camera_delay_s)
        return ((call, None) for call in calls)

    def collect_result(self, names: ChapterNames) -> JobResult:
        """Return the calls, warnings and error as data, to be printed by another process or after a resume."""
        result = JobResult()
        handler = BufferingHandler(1000)
        package_logger = logging.getLogger("fera_live")
        previous_handlers = package_logger.handlers
        package_logger.handlers = [handler]
        package_logger.propagate = False
        try:
            result.calls += self.analyze_recording(names)
        except ReportedError as error:
            result.error_message = str(error)
        finally:
            package_logger.handlers = previous_handlers
            package_logger.propagate = True
        result.warnings += dict.fromkeys(record.getMessage() for record in handler.buffer)
        return result
