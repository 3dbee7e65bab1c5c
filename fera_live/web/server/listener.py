"""The server's listening socket, and the URLs that reach it."""

import contextlib
import ipaddress
import socket

import psutil

from fera_live.core.errors import InputError

DEFAULT_PORTS = range(8470, 8480)
ALL_INTERFACES = "0.0.0.0"


def open_listener(host: str, port: int | None, previous_port: int | None = None) -> socket.socket:
    """Bind `port`. If it is None, try `previous_port`, then `DEFAULT_PORTS`, then an ephemeral port."""
    if port is None:
        for candidate_port in filter(None, [previous_port, *DEFAULT_PORTS]):
            with contextlib.suppress(OSError):
                return _bind_socket(host, candidate_port)
    try:
        return _bind_socket(host, port or 0)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(f"{host} port {port or DEFAULT_PORTS[0]}: cannot serve the page there ({reason})") from error


def _bind_socket(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port))
    # Accepted sockets inherit this. With Nagle's algorithm, a call would wait 40 ms for the delayed ACK of its touch.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def list_page_urls(listener: socket.socket, token: str) -> list[str]:
    """Return the local URL, followed by one per network address if `listener` is bound to all interfaces."""
    host, port = listener.getsockname()
    hosts = ["127.0.0.1", *list_network_addresses()] if host == ALL_INTERFACES else [host]
    return [f"http://{host}:{port}/{token}/" for host in hosts]


def list_network_addresses() -> list[str]:
    active_interfaces = {name for name, status in psutil.net_if_stats().items() if status.isup}
    ipv4_addresses = [
        ipaddress.IPv4Address(address.address)
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if name in active_interfaces and address.family == socket.AF_INET
    ]
    # Wi-Fi routers assign 192.168.0.0/16 or 10.0.0.0/8; container bridges and VPNs usually use 172.16.0.0/12.
    ranked = sorted(ipv4_addresses, key=lambda address: {192: 0, 10: 1}.get(address.packed[0], 2))
    return [str(address) for address in ranked if not (address.is_loopback or address.is_link_local)]
