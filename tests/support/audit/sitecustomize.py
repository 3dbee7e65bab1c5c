"""On PYTHONPATH, makes every Python process log its start, and log and block each non-loopback network access."""

import os
import sys
from pathlib import Path

NETWORK_EVENTS = {"socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname", "urllib.Request"}


def _append_log_line(line):
    with Path(os.environ["NETWORK_LOG"]).open("a") as log:
        print(line, file=log)


def _reject_network_event(event, arguments):
    # On Windows, socketpair() connects through the loopback address.
    if event in NETWORK_EVENTS and "127.0.0.1" not in repr(arguments):
        _append_log_line(f"attempt {event} {arguments[:2]}")
        raise OSError("this test allows no connection")


_append_log_line("watching")
sys.addaudithook(_reject_network_event)
