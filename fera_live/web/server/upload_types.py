"""The request and status types that the upload page, the server and the analysis process exchange."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from fera_live.core.fencing import MAX_SLOW_MOTION, Side
from fera_live.core.piste_profile import CAMERA_DELAY_RANGE_S, LampRegions, check_lamp_regions

REQUEST_FILE = "request.json"  # beside the uploaded video


class ManualTouch(Struct):
    time_s: Annotated[float, Meta(ge=0)]
    lamps: Annotated[dict[Side, Literal["on", "off_target"]], Meta(min_length=1)]


class UploadRequest(Struct):
    name: str
    size: Annotated[int, Meta(ge=0)]  # bytes
    lamps: LampRegions = {}
    touches: Annotated[list[ManualTouch], Meta(max_length=500)] = []
    buzzer_s: Annotated[float, Meta(ge=0)] | None = None
    camera_delay_s: Annotated[float, Meta(ge=CAMERA_DELAY_RANGE_S[0], le=CAMERA_DELAY_RANGE_S[1])] | None = (
        None  # None: estimated
    )
    slow_motion: Annotated[float, Meta(ge=1, le=MAX_SLOW_MOTION)] | None = None  # None: from the file's tag
    allows_duplicate: bool = False

    def __post_init__(self) -> None:
        if self.lamps:
            check_lamp_regions(self.lamps)


class UploadStatus(Struct, frozen=True):
    """`notices` and `error` are keys of `upload.notice` and `upload.error` in the page's translations."""

    id: str = ""
    name: str = ""
    state: Literal["idle", "receiving", "analysing", "done", "failed"] = "idle"
    fraction: float = 0.0  # of the current pass over the video
    bout: int | None = None
    touch_count: int = 0
    analysed_count: int = 0
    notices: tuple[str, ...] = ()
    error: str | None = None
    detail: str = ""  # the technical cause, where `error` does not give it
