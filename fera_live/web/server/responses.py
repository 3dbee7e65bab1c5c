"""Request parsing, JSON responses, and the mapping from exceptions to HTTP statuses."""

from collections.abc import Callable
from http import HTTPStatus

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

from fera_live.core.errors import DeviceError, InputError, StorageError
from fera_live.history.store.records import NotFoundError

MAX_BODY_BYTES = 100_000

ExceptionHandler = Callable[[Request, Exception], Response]


def create_json_response(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")


async def read_body(request: Request) -> bytes:
    """Return the request's body. Raise `InputError` as soon as it exceeds `MAX_BODY_BYTES`."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise InputError(f"the request body must be at most {MAX_BODY_BYTES} bytes")
    return body


def parse_query[Query: msgspec.Struct](request: Request, query_type: type[Query]) -> Query:
    return msgspec.convert(dict(request.query_params), query_type, strict=False)


def _create_error_handler(status: HTTPStatus, message: str | None = None) -> ExceptionHandler:
    """The response body is `message`, or else the exception's. The page shows it to the user, whatever the status."""
    return lambda _, error: PlainTextResponse(message or str(error), status)


EXCEPTION_HANDLERS: dict[type[Exception], ExceptionHandler] = {
    NotFoundError: _create_error_handler(HTTPStatus.NOT_FOUND, "It is no longer in the history."),
    # SQLite raises this for an id that exceeds 64 bits.
    OverflowError: _create_error_handler(HTTPStatus.NOT_FOUND, "There is no such number in the history."),
    InputError: _create_error_handler(HTTPStatus.BAD_REQUEST),
    msgspec.DecodeError: _create_error_handler(HTTPStatus.BAD_REQUEST),
    UnicodeError: _create_error_handler(HTTPStatus.BAD_REQUEST),
    ClientDisconnect: _create_error_handler(HTTPStatus.BAD_REQUEST),
    DeviceError: _create_error_handler(HTTPStatus.SERVICE_UNAVAILABLE),
    StorageError: _create_error_handler(HTTPStatus.SERVICE_UNAVAILABLE),
}
