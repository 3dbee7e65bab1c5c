"""Lists, configures and reads local webcams through OpenCV."""

import logging
import platform
import threading
from collections.abc import Iterator
from typing import NamedTuple, Self

import cv2

from fera_live.bus.messages import Frame
from fera_live.core.errors import DeviceError
from fera_live.core.piste_profile import Driver, Exposure, Profile
from fera_live.sources.camera.video_reader import compute_working_size

# Uncompressed 720p at 30 fps exceeds the bandwidth of USB 2.
MJPG = cv2.VideoWriter.fourcc(*"MJPG")
# The order matters: some Windows drivers ignore a FOURCC that is set before the frame size.
CAPTURE_PROPERTIES = {
    cv2.CAP_PROP_FRAME_WIDTH: 1280,
    cv2.CAP_PROP_FRAME_HEIGHT: 720,
    cv2.CAP_PROP_FPS: 30,
    cv2.CAP_PROP_FOURCC: MJPG,
}
MIN_FPS = 24  # a lower frame rate is logged as a warning
AUTO_EXPOSURE = cv2.CAP_PROP_AUTO_EXPOSURE
EXPOSURE_TIME = cv2.CAP_PROP_EXPOSURE
# "short" is about 10 ms. V4L2's unit is 0.1 ms, and Windows takes the base-2 logarithm of seconds.
LINUX_EXPOSURES = {"auto": {AUTO_EXPOSURE: 3}, "short": {AUTO_EXPOSURE: 1, EXPOSURE_TIME: 100}}
OTHER_EXPOSURES = {"auto": {AUTO_EXPOSURE: 1}, "short": {AUTO_EXPOSURE: 0, EXPOSURE_TIME: -7}}
# Camera indices depend on the back end, so one table serves both listing and opening.
DEFAULT_BACKENDS = {"Linux": cv2.CAP_V4L2, "Windows": cv2.CAP_DSHOW, "Darwin": cv2.CAP_AVFOUNDATION}
PERMISSION_TIMEOUT_S = 35  # under the capture process's timeout for opening a camera

log = logging.getLogger(__name__)


class Webcam(NamedTuple):
    device_index: int
    driver: Driver = ""
    exposure: Exposure = ""

    @classmethod
    def from_profile(cls, profile: Profile) -> Self:
        return cls(profile.camera, profile.camera_driver, profile.exposure)

    @property
    def name(self) -> str:
        return f"camera {self.device_index}"

    def open_capture(self) -> Iterator[Frame]:
        """Open the device and return its frames, or raise `DeviceError`. `Frame.t` is 0, for the caller to set."""
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        if platform.system() == "Darwin":
            self._wait_for_macos_permission()
        capture = cv2.VideoCapture(self.device_index, _get_backend(self.driver))
        if not capture.isOpened():
            driver_note = f" by the {self.driver} driver" if self.driver else ""
            raise DeviceError(f"{self.name}: not found{driver_note}, or in use by another program")
        self._configure_capture(capture)
        return self._read_frames(capture)

    def _wait_for_macos_permission(self) -> None:
        """OpenCV requests the permission too, but fails without waiting for the user's answer."""
        import AVFoundation  # type: ignore[import-not-found]

        device = AVFoundation.AVCaptureDevice
        media_type = AVFoundation.AVMediaTypeVideo
        answered = threading.Event()
        if device.authorizationStatusForMediaType_(media_type) == AVFoundation.AVAuthorizationStatusNotDetermined:
            device.requestAccessForMediaType_completionHandler_(media_type, lambda is_granted: answered.set())
            answered.wait(PERMISSION_TIMEOUT_S)
        if device.authorizationStatusForMediaType_(media_type) != AVFoundation.AVAuthorizationStatusAuthorized:
            raise DeviceError(
                f"{self.name}: macOS has not granted camera permission; "
                "allow your terminal in System Settings > Privacy & Security > Camera"
            )

    def _read_frames(self, capture: cv2.VideoCapture) -> Iterator[Frame]:
        while True:
            has_frame, source_image = capture.read()
            if not has_frame:
                capture.release()
                raise DeviceError(f"{self.name}: returned no frame; it may be unplugged")
            height, width = source_image.shape[:2]
            image = cv2.resize(source_image, compute_working_size(width, height), interpolation=cv2.INTER_AREA)
            yield Frame(0.0, image, (width, height))

    def _configure_capture(self, capture: cv2.VideoCapture) -> None:
        for setting in CAPTURE_PROPERTIES.items():
            capture.set(*setting)
        # A driver may accept a property and then ignore it, so read the frame rate back. 0 means not reported.
        fps = capture.get(cv2.CAP_PROP_FPS)
        if 0 < fps < MIN_FPS:
            format_note = "" if capture.get(cv2.CAP_PROP_FOURCC) == MJPG else ", as its driver rejected MJPG"
            log.warning("%s: runs at only %g fps%s; try more light or another USB port", self.name, fps, format_note)
        exposures = LINUX_EXPOSURES if capture.getBackendName() == "V4L2" else OTHER_EXPOSURES
        results = [capture.set(*setting) for setting in exposures.get(self.exposure, {}).items()]
        if not all(results):
            log.warning("%s: its driver rejected the exposure setting %r", self.name, self.exposure)


def list_webcams() -> dict[int, str]:
    """Return each webcam's name by device index, without opening any."""
    from cv2_enumerate_cameras import enumerate_cameras

    return dict(sorted((webcam.index, webcam.name) for webcam in enumerate_cameras(_get_backend(""))))


def _get_backend(driver: Driver) -> int:
    """Headless OpenCV is built without MSMF, so a stored `msmf` selects the platform's default."""
    if driver in ("", "msmf"):
        return DEFAULT_BACKENDS.get(platform.system(), cv2.CAP_ANY)
    return getattr(cv2, f"CAP_{driver.upper()}")
