"""Diagnoses a camera's rejected TLS certificate, and pins a certificate by its SHA-256 fingerprint."""

import contextlib
import hashlib
import re
import socket
import ssl
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fera_live.core.errors import DeviceError, InputError
from fera_live.sources.camera.urls import redact_url

DEFAULT_PORTS = {"https": 443, "rtsps": 322}
HANDSHAKE_TIMEOUT_S = 5.0


def uses_tls(url: str) -> bool:
    return url.partition(":")[0] in DEFAULT_PORTS


def parse_fingerprint(text: str) -> str:
    """Return 64 lower-case hex digits. `text` may have upper case, colons and spaces, as browsers and OpenSSL print."""
    fingerprint = re.sub(r"[:\s]", "", text).lower()
    if not re.fullmatch(r"[0-9a-f]{64}", fingerprint):
        raise InputError(f"--trust-certificate: must be a SHA-256 fingerprint of 64 hexadecimal digits, not {text!r}")
    return fingerprint


def check_certificate(url: str) -> None:
    """Raise `InputError`, with the fingerprint, if the system's CAs do not verify the server's certificate."""
    with _translate_errors(url):
        try:
            _fetch_certificate_fields(url, ssl.create_default_context())
        except ssl.SSLCertVerificationError as error:
            raise InputError(
                f"{redact_url(url)}: its TLS certificate is not trusted ({error.verify_message}); "
                f"if this is your camera, add --trust-certificate {_compute_fingerprint(_fetch_certificate(url))}"
            ) from None


@contextlib.contextmanager
def create_options(url: str, fingerprint: str | None) -> Iterator[dict[str, str]]:
    """Yield FFmpeg's TLS options. With `fingerprint`, only that certificate is trusted, whatever host it names."""
    if not fingerprint:
        ca_file = ssl.get_default_verify_paths().cafile
        yield {"tls_verify": "1"} | ({"ca_file": ca_file} if ca_file else {})
        return
    with _translate_errors(url):
        certificate = _fetch_certificate(url)
        actual = _compute_fingerprint(certificate)
        if actual != fingerprint:
            raise InputError(f"{redact_url(url)}: its TLS certificate is {actual}, not that of --trust-certificate")
        context = ssl.create_default_context(cadata=certificate)
        context.check_hostname = False
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        fields = _fetch_certificate_fields(url, context)
    # A camera is reached by IP address, which its certificate seldom lists, so verify a name that it does list.
    names = [name for kind, name in fields.get("subjectAltName", ()) if kind in ("DNS", "IP Address")]
    names += [name for group in fields["subject"] for kind, name in group if kind == "commonName"]
    with tempfile.TemporaryDirectory() as directory:
        ca_path = Path(directory, "camera.pem")
        ca_path.write_text(certificate)
        yield {"tls_verify": "1", "ca_file": str(ca_path)} | ({"verifyhost": names[0]} if names else {})


@contextlib.contextmanager
def _translate_errors(url: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise InputError(f"{redact_url(url)}: its TLS certificate is invalid ({error.verify_message})") from None
    except OSError as error:
        raise DeviceError(f"{redact_url(url)}: cannot open the stream ({error.strerror or error})") from None
    except ValueError:
        raise InputError(f"{redact_url(url)}: has an invalid host or port") from None


def _get_address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme]


def _fetch_certificate(url: str) -> str:
    """Return the server's certificate as PEM, without verifying it."""
    return ssl.get_server_certificate(_get_address(url), timeout=HANDSHAKE_TIMEOUT_S)


def _fetch_certificate_fields(url: str, context: ssl.SSLContext) -> dict[str, Any]:
    address = _get_address(url)
    with (
        socket.create_connection(address, HANDSHAKE_TIMEOUT_S) as connection,
        context.wrap_socket(connection, server_hostname=address[0]) as tls_connection,
    ):
        return tls_connection.getpeercert() or {}


def _compute_fingerprint(certificate: str) -> str:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest()
