"""Windows' back ends and macOS's camera permission, with fakes of the platform APIs."""

import platform
import sys
import threading
from types import SimpleNamespace

import cv2
import cv2_enumerate_cameras
import pytest

from fera_live.core.errors import DeviceError
from fera_live.sources.camera.webcam import Webcam, list_webcams

# Values of AVAuthorizationStatus.
NOT_DETERMINED = 0
DENIED = 2
AUTHORIZED = 3


@pytest.fixture
def install_cameras(monkeypatch, grey_video):
    """Make OpenCV read a file if `can_open(index, backend)`, and fail otherwise."""
    video_capture = cv2.VideoCapture

    def install_cameras(system, can_open):
        monkeypatch.setattr(platform, "system", lambda: system)
        monkeypatch.setattr(
            cv2,
            "VideoCapture",
            lambda *camera: video_capture(str(grey_video)) if can_open(*camera) else video_capture(),
        )

    return install_cameras


@pytest.mark.parametrize("driver", ["", "dshow", "msmf"])
def test_webcam_windows_opens_listed_camera(monkeypatch, install_cameras, driver):
    names = {cv2.CAP_MSMF: ["Piste", "Laptop"], cv2.CAP_DSHOW: ["Laptop", "Virtual", "Piste"]}
    monkeypatch.setattr(cv2_enumerate_cameras, "supported_backends", tuple(names))
    monkeypatch.setattr(
        cv2_enumerate_cameras,
        "enumerate_cameras",
        lambda backend: [SimpleNamespace(index=index, name=name) for index, name in enumerate(names[backend])],
    )
    install_cameras("Windows", lambda index, backend: index == 2 and backend in (cv2.CAP_ANY, cv2.CAP_DSHOW))
    indices = {name: index for index, name in list_webcams().items()}
    assert next(Webcam(indices["Piste"], driver).open_capture()).size == (320, 180)


class FakeCaptureDevice:
    """Answers the permission prompt from another thread, after the request has returned."""

    def __init__(self, status, answer):
        self.status = status
        self._answer = answer

    def get_status(self, media_type):
        return self.status

    def request_access(self, media_type, handler):
        def answer_prompt():
            self.status = self._answer
            handler(self.status == AUTHORIZED)

        threading.Timer(0.05, answer_prompt).start()


@pytest.mark.parametrize("status", [NOT_DETERMINED, None], ids=["first use", "already answered"])
@pytest.mark.parametrize("answer", [AUTHORIZED, DENIED])
def test_webcam_macos_waits_for_permission_and_reports_denial(monkeypatch, install_cameras, status, answer):
    device = FakeCaptureDevice(answer if status is None else status, answer)
    framework = SimpleNamespace(
        AVCaptureDevice=SimpleNamespace(
            authorizationStatusForMediaType_=device.get_status,
            requestAccessForMediaType_completionHandler_=device.request_access,
        ),
        AVMediaTypeVideo="vide",
        AVAuthorizationStatusNotDetermined=NOT_DETERMINED,
        AVAuthorizationStatusAuthorized=AUTHORIZED,
    )
    monkeypatch.setitem(sys.modules, "AVFoundation", framework)
    install_cameras("Darwin", lambda *_: device.status == AUTHORIZED)
    if answer == AUTHORIZED:
        assert next(Webcam(0).open_capture()).size == (320, 180)
    else:
        with pytest.raises(DeviceError, match="camera 0: macOS has not granted camera permission"):
            Webcam(0).open_capture()
