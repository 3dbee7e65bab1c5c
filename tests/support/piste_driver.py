"""Test driver for the display stage and the recorder on a real store, with simulated time."""

import numpy as np

from fera_live.analysis.model_selection.paths import SHIPPED_MOVES
from fera_live.analysis.referee.calls import judge_timeline
from fera_live.analysis.referee.config import CallConfig
from fera_live.bus.messages import Frame, Poses, Tick, Touch
from fera_live.history.store import bouts
from fera_live.history.store.database import Store
from fera_live.history.store.records import BoutDetails
from fera_live.history.store.recovery.failover import FailoverStore
from fera_live.history.store.runs import create_run
from fera_live.runtime import stage_factory
from fera_live.web.display.stage import DisplayStage
from tests.support.phrases import parse_moves

SKELETONS = np.stack([np.linspace((x, 100), (x, 600), 17) for x in (200, 1000)]).astype(np.float32)


def create_touch(t, left="on", right="on"):
    return Touch.from_hits({side: (lamp, t) for side, lamp in (("left", left), ("right", right)) if lamp})


def create_call(touch, attacker="left"):
    """Return the call for a lunge by `attacker`. If `attacker` is None, the call is an abstention."""
    timeline = {"left": [], "right": []}
    if attacker:
        timeline[attacker] = parse_moves(f"{touch.time_s - 0.5}-{touch.time_s} lunge")
    return judge_timeline(timeline, touch, CallConfig()).call


def create_frame(t):
    return Frame(t, np.zeros((90, 160, 3), np.uint8), (1280, 720))


class PisteDriver:
    """Sends messages and events to a `DisplayStage`. Each of those methods returns the stage's view afterwards."""

    def __init__(self, directory, source="camera 0", weapon="foil", processes=(), **details):
        self.store = Store(directory)  # the server's connection
        self.run = create_run(self.store, source, CallConfig(weapon), None, SHIPPED_MOVES)
        bouts.resume_bout(self.store, self.run, source)
        if details:
            bouts.create_bout(self.store, self.run, BoutDetails(**details))
        self.t = 1.0
        self.sent_messages = []
        self._processes = list(processes)
        self.restart_stage()

    def close(self):
        self.stage.writer.store.close()
        self.store.close()

    def restart_stage(self):
        self.stage = DisplayStage(self._processes, FailoverStore(self.store.directory, self.run), self.run)

    @property
    def view(self):
        return self.send_messages(Tick(self.t))

    @property
    def score(self):
        return tuple(self.view.bout.sheet.score.values())

    def send_messages(self, *messages):
        for message in messages:
            self.sent_messages += self.stage.handle_message(message)
        return self.stage.shared_state.view

    def advance_time(self, elapsed_s):
        self.send_messages(Tick(self.t))
        self.t += elapsed_s
        return self.view

    def send_control(self, control):
        self.stage.shared_state.controls.put(control)
        return self.view

    def add_event(self, event):
        bouts.add_event(self.store, self.view.bout.id, event)
        return self.view

    def undo_event(self):
        bouts.undo_event(self.store, self.view.bout.id, self.view.bout.last_event.id)
        return self.view

    def add_touch(self, left="on", right="on", attacker="left"):
        """Advance 3 s, send a touch and its call, and return the touch's id in the store."""
        self.advance_time(3)
        touch = create_touch(self.t, left, right)
        return self.send_messages(touch, create_call(touch, attacker)).bout.touches[-1].id

    def add_recorded_touch(self, dropped_frames=()):
        """Add a touch with a track and a 7 s clip at 10 fps, whose lamps light at 6 s. Return its record."""
        recorder = stage_factory.create_recorder_stage(self.store, self.run)
        start_s = self.t
        touch = create_touch(start_s + 6)
        for index in sorted(set(range(7 * 10 + 1)).difference(dropped_frames)):
            self.t = start_s + index / 10
            touch_messages = [touch, create_call(touch)] if index == 62 else []
            for message in (Poses(self.t, SKELETONS, np.ones((2, 17))), create_frame(self.t), *touch_messages):
                replays = recorder.handle_message(message) if isinstance(message, recorder.inputs) else ()
                self.send_messages(message, *replays)
        return self.view.bout.touches[-1]
