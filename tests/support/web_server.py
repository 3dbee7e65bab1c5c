"""The web app on a uvicorn thread in the test's process, on a loopback port, with no background jobs."""

import json
import threading
from urllib.parse import urljoin

import uvicorn

from fera_live.analysis.referee.config import CallConfig
from fera_live.core.clock import Timestamp
from fera_live.history.store.database import Store
from fera_live.runtime.rejudging import judge_next_touch
from fera_live.web.server.app import create_app
from fera_live.web.server.config import ServerAccess, ServerConfig
from fera_live.web.server.listener import open_listener
from tests.support.command import send_request, wait_until


class ThreadedServer:
    def __init__(self, directory, call_config, models_directory=None):
        self.store = Store(directory)  # the test's own connection
        start_time = Timestamp.from_current_time()
        self.config = ServerConfig(directory, self.store.temp_directory, call_config, start_time, models_directory)
        self.access = ServerAccess.from_listener(open_listener("127.0.0.1", 0))
        self.address = self.access.listener.getsockname()
        self.url = self.access.list_urls(self.access.referee_token)[0]
        self.audience_url = self.access.list_urls(self.access.audience_token)[0]

    def start_server(self, app):
        config = uvicorn.Config(app, interface="asgi3", lifespan="off", log_config=None, ws_ping_interval=None)
        self._server = uvicorn.Server(config)
        self._server_thread = threading.Thread(target=self._server.run, args=([self.access.listener],), daemon=True)
        self._server_thread.start()

    def close(self):
        self._server.should_exit = self._server.force_exit = True
        self._server_thread.join()
        self.access.listener.close()
        self.store.close()

    def send_request(self, path, method="GET", body=None, **headers):
        """Return the status, body and headers. `path` is relative to the referee's URL, or is an absolute URL."""
        return send_request(urljoin(self.url, path), method, body, **headers)

    def request_json(self, path, method="GET", body=None):
        status, content, _ = self.send_request(path, method, body)
        assert status == 200, content
        return json.loads(content)

    def judge_pending_touch(self):
        """Wait until a touch needs a call, and judge it as the rejudging process would."""
        call_config = self.config.call_config._replace(language_model="none")
        wait_until(lambda: judge_next_touch(self.store, call_config))


class HistoryServer(ThreadedServer):
    """The app of `fera-live history`."""

    def __init__(self, directory, models_directory=None, language="en"):
        super().__init__(directory, CallConfig(language=language, language_model="none"), models_directory)
        self.start_server(create_app(self.config, self.access))

    def close(self):
        """Cancel any upload first, so that its worker process does not outlive the test."""
        upload_id = self.request_json("upload")["id"]
        self.request_json(f"upload?id={upload_id}", "DELETE")
        super().close()
