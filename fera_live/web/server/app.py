"""The ASGI application and its server.

The first path segment is an access token. The referee's token opens every route, the audience's only the scoreboard,
and any other value gets a 403.
"""

import asyncio
import mimetypes
import secrets
import threading
from functools import partial

import segno
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from fera_live.core.box_address import CONNECTION_SPECS
from fera_live.web.assets import PAGE_NAMES, STATIC_DIRECTORY, load_translations, render_page
from fera_live.web.display.shared_state import SharedDisplayState
from fera_live.web.server.background_jobs import start_background_jobs
from fera_live.web.server.config import ServerAccess, ServerConfig
from fera_live.web.server.history_routes import HistoryEndpoints
from fera_live.web.server.live_routes import LiveEndpoints
from fera_live.web.server.responses import EXCEPTION_HANDLERS, create_json_response
from fera_live.web.server.store_gateway import StoreGateway
from fera_live.web.server.upload_routes import UploadEndpoints
from fera_live.web.server.view_socket import create_audience_socket_route, create_referee_socket_route

PING_INTERVAL_S = 4  # a client that has stopped reading is disconnected, so stale views do not accumulate for it
CONTENT_SECURITY_POLICY = (
    "default-src 'self'; connect-src 'self' ws:; img-src 'self' data:; media-src 'self' blob:; base-uri 'none'"
)
HEADERS = [
    ("Referrer-Policy", "no-referrer"),  # the URL contains the token
    ("Content-Security-Policy", CONTENT_SECURITY_POLICY),
    ("X-Content-Type-Options", "nosniff"),
    ("Cache-Control", "no-store"),  # video of children must not remain in the tablet's cache
]
# These override the Windows registry, which can map `.js` to text/plain. A browser then refuses to run the page.
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".mp4": "video/mp4"}


def create_app(
    config: ServerConfig, access: ServerAccess, live: tuple[SharedDisplayState, str] | None = None
) -> ASGIApp:
    """`live` is the display stage's state and the run's name. Without it, the app serves only the history."""
    for extension, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, extension)
    gateway = StoreGateway(config, live[0].writer if live else None)
    referee_routes = [
        *_create_page_routes(config, "bout" if live else "history", is_live=live is not None),
        *HistoryEndpoints(config, gateway).create_routes(),
        *UploadEndpoints(config).create_routes(),
    ]
    apps = {}
    if live:
        shared_state, run = live
        referee_routes += [
            *LiveEndpoints(config, gateway, shared_state, run).create_routes(),
            create_referee_socket_route(shared_state),
            Route("/links", partial(_get_links, access)),
        ]
        audience_routes = [
            *_create_page_routes(config, "audience", is_live=True),
            create_audience_socket_route(shared_state),
        ]
        apps[access.audience_token] = _create_token_app(access.audience_token, audience_routes)
    apps[access.referee_token] = _create_token_app(access.referee_token, referee_routes)
    return _create_token_router(apps)


def start_server(
    config: ServerConfig, access: ServerAccess, live: tuple[SharedDisplayState, str] | None = None
) -> None:
    """Start the server and the background jobs on daemon threads. The parameters are those of `create_app`."""
    uvicorn_config = uvicorn.Config(
        create_app(config, access, live),
        log_level="error",
        lifespan="off",
        headers=HEADERS,
        ws_max_size=1024,
        ws_ping_interval=PING_INTERVAL_S,
        ws_ping_timeout=PING_INTERVAL_S,
        ws_per_message_deflate=False,
    )
    coroutine = uvicorn.Server(uvicorn_config).serve([access.listener])
    # Windows' default proactor loop cannot adopt a socket that an earlier display process has used.
    runner = asyncio.Runner(loop_factory=asyncio.SelectorEventLoop)
    threading.Thread(target=runner.run, args=(coroutine,), daemon=True).start()
    start_background_jobs(config, live[1] if live else None)


def _create_token_app(token: str, routes: list[BaseRoute]) -> ASGIApp:
    all_routes = [*routes, Mount("/", StaticFiles(directory=STATIC_DIRECTORY))]
    return Starlette(routes=[Mount(f"/{token}", routes=all_routes)], exception_handlers=EXCEPTION_HANDLERS)


def _create_token_router(apps: dict[str, ASGIApp]) -> ASGIApp:
    """Dispatch each request to the app of its token, which is compared in constant time."""

    async def route_request(scope: Scope, receive: Receive, send: Send) -> None:
        request_token = scope["path"].removeprefix("/").partition("/")[0].encode()
        for token, app in apps.items():
            if secrets.compare_digest(request_token, token.encode()):
                return await app(scope, receive, send)
        if scope["type"] == "websocket":
            return await WebSocketClose()(scope, receive, send)
        forbidden = PlainTextResponse("Open the link that fera-live printed, or scan its QR code.", 403)
        return await forbidden(scope, receive, send)

    return route_request


def _create_page_routes(config: ServerConfig, home_page: str, is_live: bool) -> list[BaseRoute]:
    """Return the routes of the HTML pages and of `site.json`, which holds the settings that every page loads."""
    language = config.call_config.language
    settings = {
        "language": language,
        "words": load_translations(language),
        "live": is_live,
        "demo": config.is_demo,
        "boxes": {protocol: spec.transport for protocol, spec in CONNECTION_SPECS.items()},
        "weapon": config.call_config.weapon,
    }
    return [
        Route("/", partial(_get_page, home_page)),
        *(Route(f"/{page_name}.html", partial(_get_page, page_name)) for page_name in PAGE_NAMES),
        Route("/site.json", lambda _: create_json_response(settings)),
    ]


def _get_page(page_name: str, _: Request) -> Response:
    return HTMLResponse(render_page(page_name))


def _get_links(access: ServerAccess, request: Request) -> Response:
    """Respond with each role's URL and its QR code."""
    links = {}
    for role, token in (("referee", access.referee_token), ("audience", access.audience_token)):
        local_url, *network_urls = access.list_urls(token)
        # Prefer the network address of this request, which is known to be reachable. Loopback is the last resort.
        verified_urls = [url for url in network_urls if f"//{request.url.netloc}/" in url]
        url = (verified_urls or network_urls or [local_url])[0]
        links[role] = {"url": url, "code": segno.make(url).png_data_uri(scale=6)}
    return create_json_response(links)
