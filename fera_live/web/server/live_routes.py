"""Endpoints of a live run: controls, the next bout, and the set-up page's profile, devices and models."""

from http import HTTPStatus

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from fera_live.core.errors import InputError
from fera_live.core.piste_profile import Profile
from fera_live.formats.profile import write_profile
from fera_live.history.bout.bout_format import PERIOD_S
from fera_live.history.store.bouts import create_bout, get_or_create_current_bout, set_details
from fera_live.history.store.database import Store
from fera_live.history.store.queries import read_bout
from fera_live.history.store.records import BoutDetails
from fera_live.web.assets import load_translations
from fera_live.web.display.shared_state import Control, SetClockControl, SharedDisplayState
from fera_live.web.server.config import ServerConfig
from fera_live.web.server.responses import create_json_response, parse_query, read_body
from fera_live.web.server.store_gateway import StoreGateway

STARTUP_TIMEOUT_S = 3.0  # less than the page's request timeout of 4 s


class EndRestControl(msgspec.Struct, tag="EndRest"):
    """Sets the clock to the start of the next period, stopped. It has no effect outside a rest."""


class ControlQuery(msgspec.Struct):
    bout_id: int | None = msgspec.field(name="bout", default=None)  # the bout that the page showed


class LiveEndpoints:
    def __init__(self, config: ServerConfig, gateway: StoreGateway, shared_state: SharedDisplayState, run: str) -> None:
        self._config = config
        self._gateway = gateway
        self._shared_state = shared_state
        self._run_name = run
        self._overrides = dict(config.overrides)
        self._stale_message = load_translations(config.call_config.language)["dialog"]["stale"]

    def create_routes(self) -> list[BaseRoute]:
        return [
            Route("/controls", self._post_control, methods=["POST"]),
            Route("/bouts/{bout_id:int}/next", self._start_next_bout, methods=["POST"]),
            Route("/profile", self._set_profile, methods=["PUT"]),
            Route("/devices", self._list_devices),
            Route("/models", self._get_models),
        ]

    async def _post_control(self, request: Request) -> Response:
        query = parse_query(request, ControlQuery)
        control: Control | EndRestControl = msgspec.json.decode(await read_body(request), type=Control | EndRestControl)
        await run_in_threadpool(self._submit_control, control, query.bout_id)
        return create_json_response(None)

    def _submit_control(self, control: Control | EndRestControl, bout_id: int | None) -> None:
        """Block until the stage has handled `control`. Raise `InputError` if `bout_id` is no longer the live bout."""
        if not self._shared_state.started.wait(STARTUP_TIMEOUT_S):
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "fera-live is still starting")
        view = self._shared_state.view
        if view.bout and bout_id not in (None, view.bout.id):
            raise InputError(self._stale_message)
        if isinstance(control, EndRestControl):
            if not view.status.clock.resting:
                return
            control = SetClockControl(view.status.clock.period + 1, PERIOD_S)
        self._shared_state.controls.put(control)
        self._shared_state.controls.join()

    async def _start_next_bout(self, request: Request) -> Response:
        """Create the bout that follows the path's `bout_id`. A repeated request creates no second bout."""
        previous_bout_id: int = request.path_params["bout_id"]
        details = msgspec.json.decode(await read_body(request), type=BoutDetails)

        def create_next_bout(store: Store) -> None:
            with store.write_transaction():
                bout = read_bout(store, get_or_create_current_bout(store, self._run_name), 0)
                if bout.id == previous_bout_id:
                    create_bout(store, self._run_name, details)
                # Another tablet or the box has already created it. If it is still empty, it gets `details`.
                elif not (bout.details.left or bout.details.right or bout.touch_count or bout.last_event):
                    set_details(store, bout.id, details)
                elif bout.details != details:
                    raise InputError(self._stale_message)

        await self._gateway.execute_write(create_next_bout, previous_bout_id)
        return create_json_response(None)

    async def _set_profile(self, request: Request) -> Response:
        """Apply the profile, and save it without the fields that still have their command-line values."""
        profile = msgspec.json.decode(await read_body(request), type=Profile)
        self._shared_state.controls.put(profile)
        if self._config.profile_path:
            self._overrides = {
                name: value for name, value in self._overrides.items() if getattr(profile, name) == value
            }
            write_profile(self._config.profile_path, profile, list(self._overrides))
        return create_json_response(None)

    def _list_devices(self, _: Request) -> Response:
        from fera_live.sources.buzzer.microphone import list_microphones
        from fera_live.sources.camera.webcam import list_webcams
        from fera_live.sources.scoring_box.transports import list_serial_ports

        webcams = list_webcams() if self._config.uses_webcam else None
        return create_json_response(
            {"webcams": webcams, "ports": list_serial_ports(), "microphones": list_microphones()}
        )

    def _get_models(self, _: Request) -> Response:
        """Respond with the pose model and back end in use, or null if the poses are simulated."""
        config = self._config.inference_config
        if not config:
            return create_json_response(None)
        return create_json_response(
            {"built_in": config.is_built_in, "pose": config.pose.name, "backend": config.backend}
        )
