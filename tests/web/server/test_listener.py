"""The listening socket's options."""

import socket

from fera_live.web.server.listener import open_listener


def test_listener_accepted_connection_has_tcp_nodelay():
    with open_listener("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
