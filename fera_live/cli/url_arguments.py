"""Keeps a misplaced URL on the command line, which may contain a password, out of error messages."""

from collections.abc import Sequence
from itertools import pairwise

from fera_live.core.errors import InputError
from fera_live.sources.camera.urls import is_url_like, redact_url

URL_OPTIONS = ("--source", "--ray")


def reject_misplaced_urls(arguments: Sequence[str]) -> None:
    """Raise `InputError` for a URL outside `URL_OPTIONS`. It would be parsed as a path, and paths are not redacted."""
    for previous, argument in pairwise(["", *arguments]):
        option, value = _split_option(argument)
        if "://" in value and (option or previous) not in URL_OPTIONS:
            raise InputError(f"{redact_url(value)}: a URL is not accepted here; a stream needs `run --source URL`")


def redact_url_arguments(usage_error: str, arguments: Sequence[str]) -> str:
    for _, value in map(_split_option, sorted(arguments, key=len, reverse=True)):
        if is_url_like(value):
            usage_error = usage_error.replace(value, redact_url(value)).replace(repr(value), repr(redact_url(value)))
    return usage_error


def _split_option(argument: str) -> tuple[str, str]:
    """Return the option and the value of `--option=value`, or no option and the whole of any other argument."""
    option, separator, value = argument.partition("=")
    return (option, value) if separator and option.startswith("--") else ("", argument)
