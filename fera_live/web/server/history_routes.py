"""Endpoints that read, modify and export stored bouts, including the live one."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Route

from fera_live.history.bout.events import RefereeEvent
from fera_live.history.store import bouts, clip_retention, queries
from fera_live.history.store.database import Store
from fera_live.history.store.label_queue import LabelRequest, list_labels, read_label_queue, set_label
from fera_live.history.store.records import BoutDetails
from fera_live.web.export.overlay import read_overlay
from fera_live.web.server.config import ServerConfig
from fera_live.web.server.downloads import ExportQuery, export_bout_csv, export_touch_mp4, find_clip
from fera_live.web.server.responses import create_json_response, parse_query, read_body
from fera_live.web.server.store_gateway import StoreGateway


class BoutSearchQuery(Struct):
    search_text: Annotated[str, Meta(max_length=120)] = field(name="words", default="")
    overruled: bool = False  # whether to list only bouts with an overruled suggestion
    before: int | None = None  # the pagination cursor: a bout id


class IdempotencyQuery(Struct):
    key: Annotated[str, Meta(max_length=40)] | None = None  # a retry with the same key adds no second event


class OverlayQuery(Struct):
    blind: bool = False  # whether to omit what would reveal the suggestion


class LabelQuery(Struct):
    limit: Annotated[int, Meta(ge=1)] = 30


class RetentionPolicy(Struct):
    days: Annotated[int, Meta(ge=1, le=3650)] | None  # None keeps clips until the disk is nearly full


class HistoryEndpoints:
    def __init__(self, config: ServerConfig, gateway: StoreGateway) -> None:
        self._config = config
        self._weapon = config.call_config.weapon
        self._gateway = gateway

    def create_routes(self) -> list[BaseRoute]:
        return [
            Route("/bouts", self._search_bouts),
            Route("/bouts/{bout_id:int}", self._get_bout),
            Route("/bouts/{bout_id:int}", self._update_details, methods=["PUT"]),
            Route("/bouts/{bout_id:int}", self._delete_bout, methods=["DELETE"]),
            Route("/bouts/{bout_id:int}/acts", self._add_event, methods=["POST"]),
            Route("/bouts/{bout_id:int}/acts/{event_id:int}", self._undo_event, methods=["DELETE"]),
            Route("/bouts/{bout_id:int}/export", self._export_bout),
            Route("/touches/{touch_id:int}/clip.mp4", self._get_clip),
            Route("/touches/{touch_id:int}/overlay", self._get_overlay),
            Route("/touches/{touch_id:int}/export", self._export_touch),
            Route("/touches/{touch_id:int}/label", self._set_label, methods=["PUT"]),
            Route("/queue", self._get_label_queue),
            Route("/labels", self._list_labels),
            Route("/shadow", self._get_shadow_agreement),
            Route("/removals", self._get_retention_report),
            Route("/keeping", self._get_retention_policy),
            Route("/keeping", self._set_retention_policy, methods=["PUT"]),
        ]

    def _search_bouts(self, request: Request) -> Response:
        query = parse_query(request, BoutSearchQuery)
        with self._gateway.open_reader() as store:
            matches = queries.find_bouts(store, query.search_text, query.overruled, query.before)
        return create_json_response({"bouts": matches, "more": len(matches) == queries.PAGE_SIZE})

    def _get_bout(self, request: Request) -> Response:
        bout_id: int = request.path_params["bout_id"]
        with self._gateway.open_reader(bout_id) as store:
            bout = queries.read_bout(store, bout_id)
            agreement = queries.compute_agreement(store, bout, bout.touches[-1].run if bout.touches else "")
        return create_json_response({"bout": bout, "agreement": agreement})

    async def _update_details(self, request: Request) -> Response:
        """A field that the body omits keeps its stored value, which another tablet may just have saved."""
        bout_id: int = request.path_params["bout_id"]
        changes = msgspec.json.decode(await read_body(request), type=dict[str, object])

        def merge_details(store: Store) -> None:
            with store.write_transaction():
                details = msgspec.to_builtins(queries.read_bout(store, bout_id, 0).details)
                bouts.set_details(store, bout_id, msgspec.convert(details | changes, BoutDetails))

        await self._gateway.execute_write(merge_details, bout_id)
        return create_json_response(None)

    def _delete_bout(self, request: Request) -> Response:
        bout_id: int = request.path_params["bout_id"]
        with self._gateway.open_history(bout_id) as store:
            bouts.delete_bout(store, bout_id)
        return create_json_response(None)

    async def _add_event(self, request: Request) -> Response:
        """Respond with the result of `bouts.add_event`: the event's id, or null if the event changes nothing."""
        bout_id: int = request.path_params["bout_id"]
        event: RefereeEvent = msgspec.json.decode(await read_body(request), type=RefereeEvent)
        key = parse_query(request, IdempotencyQuery).key
        event_id = await self._gateway.execute_write(lambda store: bouts.add_event(store, bout_id, event, key), bout_id)
        return create_json_response(event_id)

    async def _undo_event(self, request: Request) -> Response:
        bout_id: int = request.path_params["bout_id"]
        event_id: int = request.path_params["event_id"]
        await self._gateway.execute_write(lambda store: bouts.undo_event(store, bout_id, event_id), bout_id)
        return create_json_response(None)

    def _export_bout(self, request: Request) -> Response:
        bout_id: int = request.path_params["bout_id"]
        with self._gateway.open_reader(bout_id) as store:
            return export_bout_csv(store, bout_id)

    def _get_clip(self, request: Request) -> Response:
        touch_id: int = request.path_params["touch_id"]
        with self._gateway.open_reader(touch_id=touch_id) as store:
            return FileResponse(find_clip(store, queries.read_touch_row(store, touch_id)))

    def _get_overlay(self, request: Request) -> Response:
        touch_id: int = request.path_params["touch_id"]
        query = parse_query(request, OverlayQuery)
        with self._gateway.open_reader(touch_id=touch_id) as store:
            return create_json_response(read_overlay(store, touch_id, query.blind))

    def _export_touch(self, request: Request) -> Response:
        touch_id: int = request.path_params["touch_id"]
        query = parse_query(request, ExportQuery)
        with self._gateway.open_reader(touch_id=touch_id) as store:
            return export_touch_mp4(self._config, store, touch_id, query)

    async def _set_label(self, request: Request) -> Response:
        touch_id: int = request.path_params["touch_id"]
        label = msgspec.json.decode(await read_body(request), type=LabelRequest)
        await self._gateway.execute_write(lambda store: set_label(store, touch_id, label))
        return create_json_response(None)

    def _get_label_queue(self, _: Request) -> Response:
        with self._gateway.open_reader() as store:
            return create_json_response(read_label_queue(store, self._weapon))

    def _list_labels(self, request: Request) -> Response:
        query = parse_query(request, LabelQuery)
        with self._gateway.open_reader() as store:
            return create_json_response(list_labels(store, self._weapon, query.limit))

    def _get_shadow_agreement(self, _: Request) -> Response:
        with self._gateway.open_reader() as store:
            return create_json_response(queries.compute_shadow_agreement(store, self._weapon, include_hidden=False))

    def _get_retention_report(self, _: Request) -> Response:
        with self._gateway.open_reader() as store:
            return create_json_response(clip_retention.read_retention_report(store))

    def _get_retention_policy(self, _: Request) -> Response:
        with self._gateway.open_reader() as store:
            return create_json_response(RetentionPolicy(clip_retention.get_retention_days(store)))

    async def _set_retention_policy(self, request: Request) -> Response:
        policy = msgspec.json.decode(await read_body(request), type=RetentionPolicy)
        await self._gateway.execute_write(lambda store: clip_retention.set_retention_days(store, policy.days))
        return create_json_response(None)
