"""Mock servers on loopback, for the model hub and for network cameras."""

import contextlib
import hashlib
import io
import itertools
import re
import socket
import struct
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import StreamRequestHandler
from types import SimpleNamespace

import av
import cv2
import numpy as np


@contextlib.contextmanager
def run_server(handler, tls_context=None):
    """Serve `handler` on a free loopback port, and yield its HOST:PORT."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send_headers(self, status, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()


def create_model_archive(model):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("20230831/sdk/deploy.json", "{}")
        archive.writestr("20230831/sdk/end2end.onnx", model)
    return buffer.getvalue()


def create_hub_handler(files, requests):
    """Serve `files` as a hub repository, and append each request's User-Agent to `requests`."""

    class HubHandler(QuietHandler):
        def do_HEAD(self):
            requests.append(self.headers["User-Agent"])
            body = files.get(self.path.removeprefix("/Tau-J/RTMPose/resolve/main/"))
            if body is None:
                self.send_headers(404, X_Error_Code="EntryNotFound", Content_Length=0)
                return b""
            etag = f'"{hashlib.sha256(body).hexdigest()}"'
            self.send_headers(200, ETag=etag, X_Repo_Commit="a" * 40, Content_Length=len(body))
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    return HubHandler


def create_mjpeg_camera(plugged_in, flowing=None):
    """Stream 30 fps while the event `plugged_in` is set. While `flowing` is clear, stall with the connection open."""

    class MjpegHandler(QuietHandler):
        def do_GET(self):
            if not plugged_in.is_set():
                return self.send_headers(503)
            self.send_headers(200, Content_Type="multipart/x-mixed-replace; boundary=frame")
            rng = np.random.default_rng(0)
            with contextlib.suppress(ConnectionError):
                while plugged_in.is_set():
                    jpeg = cv2.imencode(".jpg", rng.integers(85, 95, (180, 320, 3), np.uint8))[1].tobytes()
                    header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n".encode()
                    if not flowing or flowing.is_set():
                        self.wfile.write(header + jpeg + b"\r\n")
                    time.sleep(1 / 30)
            return None

    return MjpegHandler


def create_rtsp_camera(transport_stream, protocols=("TCP", "UDP"), chosen_protocols=None):
    """A minimal RTSP server of MPEG-TS. It accepts `protocols`, and appends the one used to `chosen_protocols`."""
    description = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nt=0 0\r\nm=video 0 RTP/AVP 33\r\na=control:video\r\n"

    class RtspHandler(StreamRequestHandler):
        udp_port = None

        def handle(self):
            request = ""
            for line in self.rfile:
                request += line.decode()
                if line == b"\r\n":
                    body = description if request.startswith("DESCRIBE") else ""
                    status, header = self.handle_setup(request) if request.startswith("SETUP") else ("200 OK", "")
                    sequence = re.search(r"CSeq: (\d+)", request)[1]
                    self.wfile.write(
                        f"RTSP/1.0 {status}\r\nCSeq: {sequence}\r\nSession: 1\r\nContent-Length: {len(body)}\r\n"
                        f"{header}\r\n{body}".encode()
                    )
                    if request.startswith("PLAY"):
                        return self.send_stream()
                    request = ""
            return None

        def handle_setup(self, request):
            transport = re.search(r"Transport: (\S+)", request)[1]
            protocol = "TCP" if "/TCP" in transport else "UDP"
            if protocol not in protocols:
                return "461 Unsupported Transport", ""
            if chosen_protocols is not None:
                chosen_protocols.append(protocol)
            if protocol == "UDP":
                self.udp_port = int(re.search(r"client_port=(\d+)", transport)[1])
            return "200 OK", f"Transport: {transport}\r\n"

        def send_stream(self):
            with contextlib.suppress(ConnectionError), socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
                for sequence_number, offset in enumerate(range(0, len(transport_stream), 7 * 188)):
                    rtp_header = struct.pack(">BBHII", 0x80, 33, sequence_number, 0, 1)
                    packet = rtp_header + transport_stream[offset : offset + 7 * 188]
                    if self.udp_port:
                        udp_socket.sendto(packet, ("127.0.0.1", self.udp_port))
                    else:
                        self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
                self.rfile.readline()

    return RtspHandler


def create_file_handler(content, sends_length=True):
    class FileHandler(QuietHandler):
        def do_GET(self):
            self.send_headers(200, **{"Content_Length": len(content)} if sends_length else {})
            with contextlib.suppress(ConnectionError):
                self.wfile.write(content)

    return FileHandler


def create_fragmented_mp4_camera(plugged_in, movflags="empty_moov+default_base_moof", backlog_s=0):
    """Stream endless MP4 at 30 fps in 0.5 s fragments. The first `backlog_s` are sent at once, as from a cache."""

    class FragmentedMp4Handler(QuietHandler):
        def do_GET(self):
            if not plugged_in.is_set():
                return self.send_headers(503)
            self.send_headers(200, Content_Type="video/mp4")
            rng = np.random.default_rng(0)
            start_s = time.monotonic() - backlog_s
            output = SimpleNamespace(write=self.wfile.write)
            options = {"movflags": f"frag_keyframe+{movflags}".rstrip("+"), "flush_packets": "1"}
            with (
                contextlib.suppress(ConnectionError, av.FFmpegError),
                av.open(output, "w", "mp4", options) as container,
            ):
                settings = {"preset": "ultrafast", "tune": "zerolatency", "g": "15"}
                stream = container.add_stream("libx264", 30, settings, width=320, height=180)
                for index in itertools.takewhile(lambda _: plugged_in.is_set(), itertools.count()):
                    time.sleep(max(0, start_s + index / 30 - time.monotonic()))
                    frame = av.VideoFrame.from_ndarray(rng.integers(70, 110, (180, 320), np.uint8), "gray")
                    frame.pts = index
                    container.mux(stream.encode(frame))
            return None

    return FragmentedMp4Handler
