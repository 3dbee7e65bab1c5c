"""The page's handling of sleep, silent or slow WebSockets, lost responses and error statuses."""

import sqlite3

import pytest
from playwright.sync_api import expect

from tests.support.command import wait_until
from tests.support.tablets import TabletDriver


@pytest.fixture
def piste(create_piste):
    return create_piste()


def test_page_without_wake_lock_plays_video_and_warns(piste, page):
    page.add_init_script("delete Navigator.prototype.wakeLock")  # as over plain HTTP
    page.goto(piste.url)
    expect(page.locator(".clock")).to_have_text("Practice")
    page.locator("header strong").click()
    wait_until(lambda: page.evaluate("document.getElementById('awake-film')?.paused === false"))
    page.goto(piste.url + "setup.html")
    expect(page.locator("#awake.warning")).to_contain_text("auto-lock")


def test_websocket_silent_is_replaced_and_view_reloaded(piste, page):
    sockets = []
    silent_sockets = []

    def relay_socket(socket):
        sockets.append(socket)
        socket.connect_to_server().on_message(lambda message: socket in silent_sockets or socket.send(message))

    page.route_web_socket("**/live", relay_socket)
    page.goto(piste.url)
    expect(page.locator(".clock")).to_have_text("Practice")
    silent_sockets += sockets
    piste.request_json("bouts/1", "PUT", {"left": "Lind"})
    expect(page.locator(".fencer.left")).to_contain_text("Lind")


def test_websocket_is_reopened_when_page_becomes_visible(piste, page):
    TabletDriver(page, piste)  # which lengthens the silence timeout, so only the event can cause a reconnection
    with page.expect_websocket():
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_websocket_slow_handshake_is_awaited_and_outage_opens_no_sockets(piste, page):
    sockets = []
    page.on("websocket", lambda socket: sockets.append(socket))
    piste.handshake_delay_s = 2  # longer than the silence timeout of an open socket
    page.goto(piste.url)
    expect(page.locator(".clock")).to_have_text("Practice")
    assert len(sockets) == 1

    piste.handshake_delay_s = 0
    tablet_name = page.evaluate("navigator.userAgent")
    piste.drop_connection(tablet_name)
    for _ in range(2):
        page.wait_for_event("response", lambda response: response.status == 503)
    assert len(sockets) == 1
    piste.dropped_tablets.remove(tablet_name)
    expect(page.locator("body")).not_to_contain_class("lost")


def test_point_response_lost_is_retried_and_counts_once(piste, page):
    responses = []

    def drop_first_response(route):
        responses.append(route.fetch())
        if len(responses) == 1:
            route.abort()
        else:
            route.fulfill(response=responses[-1])

    page.route("**/acts?*", drop_first_response)
    page.goto(piste.url)
    with page.expect_response("**/acts?*"):
        page.get_by_text("+1 right").click()
    piste.request_json("bouts/1/acts", "POST", {"type": "Point", "side": "left", "change": 1})
    expect(page.locator(".score")).to_have_text(["1", "1"])
    assert len(responses) == 2
    expect(page.locator(".toast")).to_have_count(0)


def test_point_storage_error_shows_message_of_503_response(piste, page):
    tablet = TabletDriver(page, piste)
    piste.call_driver(
        lambda driver: driver.stage.writer.store.connection.set_authorizer(lambda *_: sqlite3.SQLITE_DENY)
    )
    with page.expect_response("**/acts?*") as response:
        assert tablet.tap_button("[data-decision=right]")
    assert response.value.status == 503
    expect(page.locator(".toast")).to_contain_text("history.sqlite")
    expect(page.locator(".score")).to_have_text(["0", "0"])
