"""Redacts camera URLs. Only the scheme, host and port are safe to display or store; any other part may be a secret."""

import re

_URL_PARTS = re.compile(r"(?P<scheme>[a-z]{2,8}:/+)?(?P<authority>[^/?#]*)(?P<resource>.*)", re.IGNORECASE | re.DOTALL)
_IP_ADDRESS = r"(\d{1,3}(\.\d{1,3}){3}|\[[0-9a-fA-F:.]+(%\w+)?\])"
_HOST_NAME = r"[\w.-]+"
_PORT = r"(:\d{0,5})?"
# Matches a scheme or, in a URL without one, user info, a host with a port, or a query.
_URL_INDICATORS = re.compile(
    rf"^[a-z]{{2,}}:/|^[^/\\]+:[^/\\]*@|^{_IP_ADDRESS}[:/]|^{_HOST_NAME}:\d+/|\?\w+=|(pass\w*|pwd)=", re.IGNORECASE
)


def redact_url(url: str) -> str:
    scheme, authority, resource = _split_url(url)
    host = authority.rpartition("@")[2]
    if "@" in resource:
        # That "@" may end a password with an unescaped "/", "?" or "#". `authority` is then part of the user info.
        is_safe = re.fullmatch(_IP_ADDRESS + _PORT, host) or re.fullmatch(_HOST_NAME, authority)
    else:
        is_safe = re.fullmatch(f"({_IP_ADDRESS}|{_HOST_NAME}){_PORT}", host)
    return scheme + (host if is_safe else "(hidden host)")


def remove_user_info(url: str) -> str:
    """Return `url` without its user name and password. Its path and query may still contain a secret."""
    scheme, authority, resource = _split_url(url)
    return scheme + authority.rpartition("@")[2] + resource


def is_url_like(text: str) -> bool:
    return bool(_URL_INDICATORS.search(text))


def _split_url(url: str) -> tuple[str, ...]:
    """Return (scheme, authority, resource) as FFmpeg does. Unlike `urlsplit`, accept any text, as from a `Path`."""
    match = _URL_PARTS.fullmatch(url)
    assert match
    return match.groups("")
