"""The `/live` WebSocket: pushes the changed fields of the `DisplayView` as JSON, and preview images as JPEG."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

import msgspec
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from fera_live.web.display.shared_state import DisplayView, SharedDisplayState

HEARTBEAT_INTERVAL_S = 0.5  # an empty JSON object is sent if nothing has changed for this long
PREVIEW_WIDTHS = {"small": 640, "large": 1280}  # in pixels, by the text message that requests them

ViewFields = dict[str, object]


def create_referee_socket_route(shared_state: SharedDisplayState) -> WebSocketRoute:
    return WebSocketRoute("/live", partial(_serve_websocket, shared_state, msgspec.structs.asdict, PREVIEW_WIDTHS))


def create_audience_socket_route(shared_state: SharedDisplayState) -> WebSocketRoute:
    """The audience receives only the scoreboard, and no images."""
    return WebSocketRoute("/live", partial(_serve_websocket, shared_state, _select_audience_fields, {}))


def _select_audience_fields(view: DisplayView) -> ViewFields:
    """This is an allow-list, so a field that is later added to the view cannot leak to the audience."""
    status = view.status
    bout = view.bout
    if not bout:
        return {"status": None}
    touch_id = None if status.lamps else status.decision_touch_id
    touch = next((record for record in bout.touches if record.id == touch_id), None)
    fields = {
        "names": {"left": bout.details.left, "right": bout.details.right},
        "lamps": status.lamps.lit if status.lamps else touch and touch.lamps,
        "decided": touch.decided if touch and touch.number not in bout.sheet.uncounted else None,
        "periods": bout.format.periods,
        "score": bout.sheet.score,
        "cards": bout.sheet.cards,
        "draw": bout.sheet.draw,
        "winner": bout.sheet.winner,
        "clock": status.clock,
        "boxed": status.box_keeps_score,
    }
    return {"status": fields}


async def _serve_websocket(
    shared_state: SharedDisplayState,
    select_fields: Callable[[DisplayView], ViewFields],
    widths: dict[str, int],
    websocket: WebSocket,
) -> None:
    """A client can send only a key of `widths`, which requests one image. That is the backpressure on slow Wi-Fi."""
    await websocket.accept()
    changed = asyncio.Event()
    requested_widths: list[int] = []  # the outstanding request, if any
    notify = partial(asyncio.get_running_loop().call_soon_threadsafe, changed.set)
    shared_state.subscribers.add(notify)
    push_task = asyncio.create_task(_push_updates(shared_state, select_fields, websocket, changed, requested_widths))
    try:
        while (message := await websocket.receive())["type"] == "websocket.receive":
            if width := widths.get(message.get("text") or ""):
                requested_widths[:] = [width]
                changed.set()
    finally:
        shared_state.subscribers.discard(notify)
        push_task.cancel()


async def _push_updates(
    shared_state: SharedDisplayState,
    select_fields: Callable[[DisplayView], ViewFields],
    websocket: WebSocket,
    changed: asyncio.Event,
    requested_widths: list[int],
) -> None:
    loop = asyncio.get_running_loop()
    sent_fields: ViewFields = {}
    sent_image = None
    heartbeat_due_s = 0.0
    with contextlib.suppress(WebSocketDisconnect, RuntimeError):
        while True:
            changed.clear()
            changed_fields = {
                name: value
                for name, value in select_fields(shared_state.view).items()
                if name not in sent_fields or value != sent_fields[name]
            }
            if changed_fields or loop.time() >= heartbeat_due_s:
                sent_fields |= changed_fields
                heartbeat_due_s = loop.time() + HEARTBEAT_INTERVAL_S
                await websocket.send_text(msgspec.json.encode(changed_fields).decode())
            get_jpeg = shared_state.preview.get_jpeg
            if requested_widths and get_jpeg and get_jpeg is not sent_image:
                sent_image = get_jpeg
                await websocket.send_bytes(get_jpeg(requested_widths.pop()))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), heartbeat_due_s - loop.time())
