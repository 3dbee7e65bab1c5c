"""CURVE authentication for the bus. Any local user can reach a loopback port, and Windows has no owner-only ipc://."""

import contextlib
import secrets
import threading
from typing import NamedTuple, Self

import zmq
from zmq.utils import z85

ZAP_ENDPOINT = "inproc://zeromq.zap.01"  # where libzmq asks whether to admit a peer (ZeroMQ RFC 27)


class BusKeys(NamedTuple):
    """The key pair of one run, used by both ends. It is never stored: workers get it through their spawn pipe."""

    public: bytes
    secret: bytes

    @classmethod
    def generate_pair(cls) -> Self:
        return cls(*zmq.curve_keypair())

    def configure_server(self, socket: zmq.SyncSocket) -> None:
        socket.curve_secretkey = self.secret
        socket.curve_server = True

    def configure_client(self, socket: zmq.SyncSocket) -> None:
        socket.curve_publickey = self.public
        socket.curve_secretkey = self.secret
        socket.curve_serverkey = self.public


def start_authenticator(context: zmq.SyncContext, keys: BusKeys) -> None:
    """Admit only the holders of `keys` to the servers of `context`, until it is terminated.

    pyzmq's ThreadAuthenticator needs Tornado on Windows, where asyncio's default loop cannot poll a socket.
    """
    socket = context.socket(zmq.REP)
    socket.linger = 0
    socket.bind(ZAP_ENDPOINT)
    threading.Thread(target=_serve_zap_requests, args=(socket, z85.decode(keys.public)), daemon=True).start()


def _serve_zap_requests(socket: zmq.SyncSocket, client_key: bytes) -> None:
    with socket, contextlib.suppress(zmq.ContextTerminated):
        while True:
            version, request_id, *_, credential = socket.recv_multipart()
            status_code = b"200" if secrets.compare_digest(credential, client_key) else b"400"
            socket.send_multipart([version, request_id, status_code, b"", b"", b""])
