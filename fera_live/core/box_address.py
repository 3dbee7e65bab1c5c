"""Parses a scoring box's address, PROTOCOL[:IDENTIFIER][@ENDPOINT], as given in `--box` and in a profile."""

import re
from typing import Literal, NamedTuple

Transport = Literal["serial", "udp", "mqtt"]


class ConnectionSpec(NamedTuple):
    transport: Transport
    default_endpoint: str  # a baud rate, or HOST:PORT


# By protocol name. The decoders have the same keys in sources.scoring_box.protocols.PROTOCOLS.
CONNECTION_SPECS = {
    "favero": ConnectionSpec("serial", "2400"),
    "fpa": ConnectionSpec("serial", "38400"),
    "skewered": ConnectionSpec("serial", "115200"),
    "cyrano": ConnectionSpec("udp", "0.0.0.0:50100"),
    "openpiste": ConnectionSpec("mqtt", "openpiste.local:1883"),
}
EXAMPLES = {"serial": "{0}:/dev/ttyUSB0 or {0}:COM3", "udp": "{0}:3", "mqtt": "{0}:3"}
# A baud rate, or a host name or IPv6 address with an optional port.
_ENDPOINT = re.compile(r"([\w.-]*|([0-9a-fA-F.]*:){2,8}[0-9a-fA-F.]*(%\w+)?)(:[0-9]{1,7})?")


class BoxAddress(NamedTuple):
    protocol: str
    identifier: str  # the serial device, or the piste's name
    host: str
    baud_or_port: int

    @property
    def transport(self) -> Transport:
        return CONNECTION_SPECS[self.protocol].transport


def parse_box_address(text: str) -> BoxAddress:
    """Parse `text` and fill in the protocol's default endpoint, or raise a `ValueError` that shows the syntax."""
    if may_contain_password(text):
        raise ValueError("a box takes no URL, user name or password; write it as in openpiste:3@192.168.1.9:1883")
    protocol_and_identifier, _, endpoint = text.strip().partition("@")
    protocol, _, identifier = (part.strip() for part in protocol_and_identifier.partition(":"))
    protocol = protocol.lower()
    if protocol not in CONNECTION_SPECS:
        raise ValueError(f"protocol {protocol!r} is not one of {', '.join(CONNECTION_SPECS)}")
    transport, default_endpoint = CONNECTION_SPECS[protocol]
    example = EXAMPLES[transport].format(protocol)
    if not identifier and transport != "udp":
        raise ValueError(f"{protocol} needs its {'port' if transport == 'serial' else 'piste'}, as in {example}")
    if not identifier.isprintable() or (transport == "mqtt" and set(identifier) & set("+#")):
        raise ValueError(f"{identifier!r} is not the name of one port or piste, as in {example}")
    host, baud_or_port = _split_endpoint(endpoint.strip())
    if baud_or_port == 0 or (host if transport == "serial" else (baud_or_port or 0) > 65535):
        raise ValueError(f"@{endpoint} is not a valid endpoint for {protocol}, whose default is @{default_endpoint}")
    default_host, default_baud_or_port = _split_endpoint(default_endpoint)
    return BoxAddress(protocol, identifier, host or default_host, baud_or_port or default_baud_or_port or 0)


def may_contain_password(text: str) -> bool:
    """Return whether `text` is a URL or has a malformed endpoint. If so, it must not be displayed or stored."""
    return "://" in text or not _ENDPOINT.fullmatch(text.partition("@")[2].strip())


def _split_endpoint(endpoint: str) -> tuple[str, int | None]:
    """Return the host, or "", and the trailing number, or None."""
    match = re.fullmatch(r"(?:(.*):)?([0-9]{1,7})", endpoint)
    return (match[1] or "", int(match[2])) if match else (endpoint, None)
