"""Drives the referee's page in a real browser against the real routes, display stage and store, in simulated time."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec

from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import ReplayRequest
from fera_live.history.store.queries import read_bout
from fera_live.web.server.app import create_app
from tests.support.command import wait_until
from tests.support.piste_driver import PisteDriver, create_call, create_touch
from tests.support.web_server import ThreadedServer

TICK_INTERVAL_S = 0.03
SINGLE_TAP_GAP_S = 2.0
DOUBLE_TAP_GAP_S = 0.2

# Records the page's traffic, and multiplies its timeouts so that a slow machine is not mistaken for a lost connection.
INSTRUMENTATION = """
const [nativeFetch, nativeSetTimeout] = [fetch, setTimeout];
const stretch = (ms) => (ms >= 1000 ? 30 * ms : ms);
window.setTimeout = (callback, ms) => nativeSetTimeout(callback, stretch(ms));
AbortSignal.timeout = ((timeout) => (ms) => timeout(stretch(ms)))(AbortSignal.timeout.bind(AbortSignal));
window.traffic = { received: {}, pending: new Set() };
window.fetch = async (url, options) => {
    if (!options?.body && options?.method !== "DELETE") return nativeFetch(url, options);
    traffic.pending.add(options.signal); // which a retry shares
    const response = await nativeFetch(url, options);
    const text = await response.text();
    nativeSetTimeout(() => traffic.pending.delete(options.signal));
    return { ok: response.ok, text: () => text, json: () => JSON.parse(text) };
};
window.WebSocket = class extends WebSocket {
    constructor(url) {
        super(url);
        this.addEventListener("message", ({ data }) => {
            if (typeof data === "string") Object.assign(traffic.received, JSON.parse(data));
        });
    }
};
"""
READ_TRAFFIC = """() => ({
    isIdle: !traffic.pending.size, isLost: document.body.classList.contains("lost"), ...traffic.received,
})"""
FIND_BUTTON = """([selector, text]) => {
    const button = [...document.querySelectorAll(selector)].find((element) => !text || element.textContent === text);
    if (!button?.checkVisibility() || button.disabled || button.closest("[inert]")) return null;
    button.scrollIntoView({ block: "nearest", inline: "nearest" });
    const { x, y, width, height } = button.getBoundingClientRect();
    return { x: x + width / 2, y: y + height / 2 };
}"""


class PisteServer(ThreadedServer):
    """Serves a `PisteDriver`, which runs on its own thread, and injects network faults per tablet.

    A tablet is identified by its User-Agent header.
    """

    def __init__(self, directory, language="en", **driver_options):
        super().__init__(directory, CallConfig(driver_options.get("weapon", "foil"), language=language))
        self.handshake_delay_s = 0
        self.dropped_tablets = set()
        self.tablets_losing_response = set()
        self._executor = ThreadPoolExecutor(1)
        self._driver = self._executor.submit(PisteDriver, directory, **driver_options).result()
        self._mark_ids = set()
        self._create_app()
        self._is_closed = threading.Event()
        self._tick_thread = threading.Thread(target=self._run_tick_loop, daemon=True)
        self._tick_thread.start()
        self.start_server(self._handle_request)

    def close(self):
        super().close()
        self._is_closed.set()
        self._tick_thread.join()
        self.call_driver(PisteDriver.close)
        self._executor.shutdown()

    def call_driver(self, function, *arguments):
        """Return `function(driver, *arguments)`, called on the driver's thread."""
        return self._executor.submit(function, self._driver, *arguments).result()

    def get_view(self):
        return self.call_driver(self._deliver_messages)

    def read_bout(self, bout_id):
        return self.call_driver(lambda driver: read_bout(driver.store, bout_id))

    def advance_time(self, elapsed_s):
        for _ in range(elapsed_s):
            self.call_driver(PisteDriver.advance_time, 1)

    def add_touch(self, left="on", right="on", attacker="left"):
        """Add a touch and its call after 3 s, and return the touch's id."""
        self.advance_time(3)
        touch = create_touch(self._driver.t, left, right)
        return self.call_driver(PisteDriver.send_messages, touch, create_call(touch, attacker)).bout.touches[-1].id

    def add_recorded_touch(self):
        return self.call_driver(PisteDriver.add_recorded_touch)

    def add_events(self, *events):
        """Add `events` to the live bout, and return the resulting view."""
        for event in events:
            self.call_driver(PisteDriver.add_event, event)
        return self.get_view()

    def send_controls(self, *controls):
        for control in controls:
            self.call_driver(PisteDriver.send_control, control)

    def drop_connection(self, name):
        """Close that tablet's WebSocket and reject new ones. Its HTTP requests still succeed, from a stale page."""
        self.dropped_tablets.add(name)
        self._driver.stage.shared_state.notify_subscribers()

    def restart_display(self, tablet):
        """Replace the display stage and the app, as a restart of their process does, and reconnect `tablet`."""
        self.drop_connection(tablet.name)
        tablet.wait_until_synchronized()
        self.call_driver(PisteDriver.restart_stage)
        self._create_app()
        self.dropped_tablets.remove(tablet.name)
        tablet.wait_until_synchronized()

    def _create_app(self):
        self._app = create_app(self.config, self.access, (self._driver.stage.shared_state, self._driver.run))

    def _deliver_messages(self, driver):
        """Feed the stage's outputs back to it, as the bus does. The journal would deduplicate marks by id."""
        driver.advance_time(0)
        while driver.sent_messages:
            message = driver.sent_messages.pop(0)
            if isinstance(message, ReplayRequest):
                if message.id in self._mark_ids:
                    continue
                self._mark_ids.add(message.id)
            if isinstance(message, driver.stage.inputs):
                driver.send_messages(message)
        return driver.view

    def _run_tick_loop(self):
        while not self._is_closed.wait(TICK_INTERVAL_S):
            shared_state = self._driver.stage.shared_state
            if not shared_state.controls.empty() or not shared_state.started.is_set():
                self.get_view()

    async def _handle_request(self, scope, receive, send):
        name = dict(scope["headers"]).get(b"user-agent", b"").decode()

        async def send_with_faults(message):
            if name in self.dropped_tablets and scope["type"] == "websocket":
                message = {"type": "websocket.close"}
            elif name in self.dropped_tablets and scope["method"] == "HEAD" and "status" in message:
                message["status"] = 503
            elif name in self.tablets_losing_response and "/acts" in scope["path"] and "body" in message:
                return self.tablets_losing_response.remove(name)  # uvicorn then closes the connection
            return await send(message)

        if scope["type"] == "websocket":
            await asyncio.sleep(self.handshake_delay_s)
        await self._app(scope, receive, send_with_faults)


class TabletDriver:
    """Sends each input with an explicit timestamp, so double-tap detection does not depend on the machine's speed."""

    def __init__(self, page, piste, name="first"):
        self.page = page
        self.name = name
        self._piste = piste
        self._session = page.context.new_cdp_session(page)
        self._session.send("Emulation.setUserAgentOverride", {"userAgent": name})
        self._input_time = 0.0
        self._last_input = None
        page.add_init_script(INSTRUMENTATION)
        page.goto(piste.url)
        self.wait_until_synchronized()

    @property
    def is_connected(self):
        return self.name not in self._piste.dropped_tablets

    def wait_until_synchronized(self):
        """Wait until no write is pending, and the page has the current view or has detected its disconnection."""

        def is_synchronized():
            traffic = self.page.evaluate(READ_TRAFFIC)
            view = msgspec.json.decode(msgspec.json.encode(self._piste.get_view()))
            is_current = all(traffic.get(part) == view[part] for part in ("status", "bout"))
            return (
                traffic["isIdle"] and traffic["isLost"] != self.is_connected and (is_current or not self.is_connected)
            )

        wait_until(is_synchronized)

    def tap_button(self, selector, text=None, timestamp=None):
        """Tap the first match of `selector` and `text` if it is visible and enabled, and return whether it was."""
        position = self.page.evaluate(FIND_BUTTON, [selector, text])
        if not position:
            return False
        fields = position | {"button": "left", "clickCount": 1}
        self._send_input("Input.dispatchMouseEvent", ("mousePressed", "mouseReleased"), fields, timestamp)
        return True

    def press_key(self, key):
        self._send_input("Input.dispatchKeyEvent", ("keyDown", "keyUp"), {"key": key})

    def repeat_input(self):
        """Repeat the last tap or key within the double-tap interval. The page has re-rendered in between."""
        self._send_input(*self._last_input, self._input_time + DOUBLE_TAP_GAP_S)

    def _send_input(self, method, event_types, fields, timestamp=None):
        self._input_time = timestamp or max(time.time(), self._input_time) + SINGLE_TAP_GAP_S
        self._last_input = method, event_types, fields
        for event_type in event_types:
            self._session.send(method, {"type": event_type, "timestamp": self._input_time, **fields})
        self.wait_until_synchronized()
