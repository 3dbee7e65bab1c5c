"""The bus's XSUB/XPUB proxy, journal and frame ring. The supervisor owns them, so they survive worker restarts."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import zmq

from fera_live.bus.authentication import BusKeys, start_authenticator
from fera_live.bus.frame_ring import RingMemory, allocate_ring_memory
from fera_live.bus.journal import Journal

# TCP is portable across operating systems, and loopback keeps the traffic on this machine.
ANY_LOCAL_PORT = "tcp://127.0.0.1:*"
MAX_MESSAGE_BYTES = 2**24  # bounds what a peer can make the proxy allocate before it is authenticated


class BusEndpoints(NamedTuple):
    """The connection parameters of a `BusClient`."""

    publish: str
    subscribe: str
    ring: RingMemory
    journal: Path
    keys: BusKeys


@contextlib.contextmanager
def open_bus(journal_path: Path) -> Iterator[BusEndpoints]:
    with contextlib.closing(Journal(journal_path)), allocate_ring_memory() as ring:
        context = zmq.Context()
        keys = BusKeys.generate_pair()
        start_authenticator(context, keys)
        frontend = context.socket(zmq.XSUB)
        backend = context.socket(zmq.XPUB)
        for socket in (frontend, backend):
            socket.linger = 0
            socket.maxmsgsize = MAX_MESSAGE_BYTES
            keys.configure_server(socket)
            socket.bind(ANY_LOCAL_PORT)
        # Subscribe to every topic, so that no message is lost while a new subscription propagates to the publishers.
        frontend.send(b"\x01")
        endpoints = [socket.getsockopt_string(zmq.LAST_ENDPOINT) for socket in (frontend, backend)]
        threading.Thread(target=_run_proxy, args=(frontend, backend), daemon=True).start()
        try:
            yield BusEndpoints(endpoints[0], endpoints[1], ring, journal_path, keys)
        finally:
            context.term()


def _run_proxy(frontend: zmq.SyncSocket, backend: zmq.SyncSocket) -> None:
    with frontend, backend, contextlib.suppress(zmq.ContextTerminated):
        zmq.proxy(frontend, backend)
