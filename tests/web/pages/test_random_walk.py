"""Model-based test: seeded random taps and keys on two tablets, compared with `BoutModel` after each step.

An input applies to the state that its tablet showed at that moment. The second tap of a double tap is ignored.
"""

import copy
import random
import re
from collections import Counter
from dataclasses import dataclass, field

import pytest

from tests.support.tablets import TabletDriver
from tests.web.pages.bout_model import PERIOD_COUNTS, BoutModel

SIDES = ("left", "right")
DECISION_KEYS = {"left": "ArrowLeft", "right": "PageDown", "none": "b", "annulled": "x"}
FENCER_BUTTONS = {
    "yellow": "Yellow card",
    "red": "Red card",
    "black": "Black card",
    "add": "Add a point",
    "subtract": "Take a point off",
}
READ_SCREEN = """() => {
    const findAll = (selector) => [...document.querySelectorAll(selector)];
    const readTexts = (selector) => findAll(selector).map((element) => element.textContent);
    const readCards = (side) => findAll(`.${side} .tokens i`).map((card) => card.className.slice("card-".length));
    return {
        names: readTexts(".name"),
        score: readTexts(".score").map(Number),
        cards: [readCards("left"), readCards("right")],
        clock: readTexts(".clock b")[0],
        isRunning: Boolean(document.querySelector(".clock.running")),
        isResting: readTexts(".clock small")[0] === "Rest",
        touchCount: findAll(".chip").length,
        hasDialog: Boolean(document.querySelector("dialog[open]")),
        canRedo: !document.querySelector("#redo").disabled,
        when: readTexts("#when")[0],
        decided: readTexts("#decided")[0],
        leftButton: readTexts("[data-decision=left]")[0],
        isOvertaken: !document.querySelector("#newer").hidden,
    };
}"""


@dataclass
class DialogState:
    kind: str  # "fencer", "bout" or "next"
    bout: BoutModel
    side: str | None = None
    period: int | None = None  # the clock's period when the dialog was opened
    names: dict = field(default_factory=dict)  # the typed names, by side
    clock: tuple[int, int] | None = None  # the typed (period, seconds)
    format: str | None = None


@dataclass
class TabletUser:
    tablet: TabletDriver
    bout: BoutModel = None  # the model of the bout that the tablet shows
    received_bout: BoutModel = None  # a snapshot of `bout` at the tablet's last update
    screen: dict = None
    dialog: DialogState | None = None
    undone_events: list = field(default_factory=list)
    newest_event_id: int = 0

    @property
    def shown_number(self):
        match = re.search(r"ouch (\d+)", self.screen["when"])
        return int(match[1]) if match else 0


class RandomWalk:
    def __init__(self, seed, piste, tablets, kind, is_short):
        """With `is_short`, disconnections and new bouts are more frequent. Otherwise bouts reach rests and ends."""
        self._drop_weight = 2 if is_short else 1
        self._restore_weight = 8 if is_short else 6
        self._next_bout_weight = 4 if is_short else 0
        self._random = random.Random(seed)
        self._piste = piste
        self._users = [TabletUser(tablet) for tablet in tablets]
        self._bouts = [BoutModel(kind)]
        self.counts = Counter()
        self.log = []
        self._check_screens()

    def run_step(self):
        user = self._random.choice(self._users)
        connection_weight = self._drop_weight if user.tablet.is_connected else self._restore_weight
        weights = {self._add_touch: 5, self._advance_time: 4, self._toggle_connection: connection_weight}
        if user.dialog:
            weights |= {getattr(self, f"_use_{user.dialog.kind}_dialog"): 12, self._close_dialog: 1}
        elif user.screen["isOvertaken"] and user.tablet.is_connected:
            weights |= {self._show_new_touch: 30}
        else:
            weights |= {self._tap_decision: 10, self._tap_undo: 4, self._tap_redo: 1 + 10 * bool(user.undone_events)}
            weights |= {self._toggle_clock: 7, self._request_replay: 2, self._select_touch: 2, self._drop_response: 1}
            weights |= {self._open_fencer_dialog: 3, self._open_bout_dialog: 5}
            weights |= {self._begin_next_bout: self._next_bout_weight * any(other.dialog for other in self._users)}
            is_notice_due = (
                user.received_bout.state == "resting" or user.received_bout.seconds == 0 or user.received_bout.is_over()
            )
            weights |= {self._answer_notice: 15 * is_notice_due}
        (action,) = self._random.choices(list(weights), weights.values())
        self.log.append(f"{user.tablet.name}: {action.__name__}")
        if action(user):  # an action returns whether it sent an input
            self.counts[action.__name__.lstrip("_")] += 1
            if self._random.random() < 0.4:
                self.counts["double_input"] += 1
                self.log[-1] += " twice"
                user.tablet.repeat_input()
        self._check_screens()

    def check_store(self):
        last_id = self._piste.get_view().bout.id
        for bout_id, model in enumerate(self._bouts, last_id - len(self._bouts) + 1):
            stored = self._piste.read_bout(bout_id)
            result = model.compute_result()
            assert stored.sheet.score == result.score
            assert stored.sheet.cards == result.cards
            assert {side: getattr(stored.details, side) for side in SIDES} == model.names
            assert [touch.decided for touch in stored.touches] == [
                model.get_decision(number + 1) for number in range(len(model.touches))
            ]

    def _check_screens(self):
        bout = self._bouts[-1]
        view = self._piste.get_view()
        assert view.status.clock.period == bout.period
        assert view.status.clock.remaining_s == bout.seconds
        assert bool(view.bout.sheet.winner) == bout.is_over()
        for user in self._users:
            user.tablet.wait_until_synchronized()
            if user.tablet.is_connected:
                self._receive_bout(user, bout)
            received_bout = user.received_bout
            result = received_bout.compute_result()
            user.screen = user.tablet.page.evaluate(READ_SCREEN)
            expected = {
                "names": [received_bout.names[side] or side.title() for side in SIDES],
                "score": [result.score[side] for side in SIDES],
                "cards": [result.cards[side] for side in SIDES],
                "clock": f"{received_bout.seconds // 60}:{received_bout.seconds % 60:02}",
                "isRunning": received_bout.state == "running",
                "isResting": received_bout.state == "resting",
                "touchCount": len(received_bout.touches),
                "hasDialog": bool(user.dialog),
                "canRedo": bool(user.undone_events) and user.tablet.is_connected,
            }
            assert {name: user.screen[name] for name in expected} == expected
            if not user.screen["isOvertaken"]:
                is_uncounted = user.shown_number in result.uncounted_touches
                assert user.screen["decided"].startswith("Does not count") == is_uncounted
                self.counts["uncounted_touch"] += is_uncounted

    def _receive_bout(self, user, bout):
        last_event_id = bout.events[-1].id if bout.events else 0
        if bout is not user.bout or last_event_id > user.newest_event_id:
            user.undone_events = []
        if user.dialog and user.dialog.kind != "next" and user.dialog.bout is not bout:
            user.dialog = None
            self.counts["stale_dialog"] += 1
        user.bout = bout
        user.received_bout = copy.deepcopy(bout)
        user.newest_event_id = max(user.newest_event_id, last_event_id)

    def _add_touch(self, _):
        self._piste.add_touch()
        self._bouts[-1].advance_time(3)
        self._bouts[-1].add_touch()

    def _advance_time(self, _):
        bout = self._bouts[-1]
        seconds = self._random.choice([1, 16, bout.seconds if bout.state == "running" else 40])
        self._piste.advance_time(seconds)
        bout.advance_time(seconds)

    def _toggle_connection(self, user):
        if user.tablet.is_connected:
            self.counts["dropped_connection"] += 1
            self._piste.drop_connection(user.tablet.name)
        else:
            self._piste.dropped_tablets.remove(user.tablet.name)

    def _drop_response(self, user):
        self._piste.tablets_losing_response.add(user.tablet.name)

    def _trigger_control(self, user, selector, key):
        if self._random.random() < 0.5:
            return user.tablet.tap_button(selector)
        user.tablet.press_key(key)
        return True

    def _tap_decision(self, user):
        decision = self._random.choice([*SIDES, *DECISION_KEYS])
        selector = f"[data-decision={decision}]"
        is_enabled = user.tablet.page.locator(selector).evaluate("(button) => !button.disabled")
        assert user.tablet.is_connected or not is_enabled
        if user.shown_number == len(user.received_bout.touches):  # a key never applies to an earlier touch
            is_made = self._trigger_control(user, selector, DECISION_KEYS[decision])
        else:
            is_made = user.tablet.tap_button(selector)
        if is_enabled and user.screen["leftButton"] == "+1 left":
            user.bout.add_event("add", decision)
        elif is_enabled:
            assert user.bout.touches[user.shown_number - 1] != "mark"
            user.bout.add_event("decision", decision, user.shown_number)
        return is_made

    def _tap_undo(self, user):
        is_made = self._trigger_control(user, "#undo", "u")
        if user.tablet.is_connected and user.bout.events:
            user.undone_events.append(user.bout.undo_event())
        return is_made

    def _tap_redo(self, user):
        is_made = self._trigger_control(user, "#redo", "y")
        if user.tablet.is_connected and user.undone_events:
            user.bout.add_event(*user.undone_events.pop()[:3])
            user.newest_event_id = max(user.newest_event_id, user.bout.events[-1].id)
            self.counts["redone_event"] += 1
        return is_made

    def _toggle_clock(self, user):
        self._trigger_control(user, ".clock", " ")
        if user.bout is self._bouts[-1] and user.received_bout.state == "running":
            user.bout.halt_clock()
        elif user.bout is self._bouts[-1] and user.received_bout.state == "halted":
            user.bout.start_clock()
        self.counts["clock_tap_in_rest"] += user.received_bout.state == "resting"
        return True

    def _request_replay(self, user):
        self._piste.advance_time(1)  # a mark's id is its timestamp, so each needs a different one
        self._bouts[-1].advance_time(1)
        self._bouts[-1].touches.append("mark")
        return self._trigger_control(user, "#replay-now", "r")

    def _select_touch(self, user):
        touch_count = len(user.received_bout.touches)
        return touch_count and user.tablet.tap_button(f".chip:nth-child({self._random.randint(1, touch_count)})")

    def _show_new_touch(self, user):
        return user.tablet.tap_button("#newer")

    def _answer_notice(self, user):
        if user.tablet.tap_button("#notice button", "End the rest"):
            user.bout.end_rest()
        elif user.tablet.tap_button("#notice button", "Draw lots"):
            user.bout.add_event("draw", "left")
            self.counts["draw"] += 1
        elif user.tablet.tap_button("#notice button", "Next bout"):
            user.dialog = DialogState("next", user.bout, format=user.bout.kind)
        else:
            return False
        return True

    def _open_fencer_dialog(self, user):
        user.dialog = DialogState("fencer", user.bout, self._random.choice(SIDES))
        return user.tablet.tap_button(f".fencer.{user.dialog.side}")

    def _open_bout_dialog(self, user):
        user.dialog = DialogState("bout", user.bout, period=user.received_bout.period)
        return user.tablet.tap_button("#edit")

    def _begin_next_bout(self, user):
        """Do this in one step, so that the other tablet's dialog is still open."""
        assert self._open_bout_dialog(user)
        assert user.tablet.tap_button("dialog button", "Next bout")
        user.dialog = DialogState("next", user.bout, format=user.bout.kind)
        return self._use_next_dialog(user)

    def _close_dialog(self, user):
        user.dialog = None
        return user.tablet.tap_button("dialog button", "Close")

    def _use_fencer_dialog(self, user):
        (kind,) = self._random.choices(list(FENCER_BUTTONS), [3, 3, 1, 3, 3])
        if not user.tablet.tap_button("dialog button", FENCER_BUTTONS[kind]):
            return False
        user.dialog.bout.add_event(kind, user.dialog.side)
        user.dialog = None
        return True

    def _type_name(self, user):
        side = self._random.choice(SIDES)
        name = f"Fencer {len(self.log)}"
        user.tablet.page.locator("dialog").get_by_label(side.title(), exact=True).fill(name)
        user.dialog.names[side] = name

    def _type_clock(self, user):
        dialog = user.tablet.page.locator("dialog")
        period = self._random.randint(1, user.dialog.bout.period_count)
        seconds = self._random.randint(1, 9)
        dialog.get_by_label("Minutes", exact=True).fill("0")
        dialog.get_by_label("Seconds").fill(str(seconds))
        if user.dialog.bout.period_count > 1:
            dialog.get_by_label("Period", exact=True).fill(str(period))
        else:
            period = user.dialog.period
        user.dialog.clock = period, seconds

    def _use_bout_dialog(self, user):
        dialog = user.dialog
        if self._random.random() < 0.6:
            self._type_name(user)
        if self._random.random() < 0.6:
            self._type_clock(user)
        button = self._random.choice(["Save", "Save", "Set the clock" if dialog.clock else "Save", "Next bout"])
        assert user.tablet.tap_button("dialog button", button)
        if button == "Next bout":
            user.dialog = DialogState("next", user.bout, names=dialog.names, format=dialog.bout.kind)
            return True
        dialog.bout.names |= dialog.names
        if dialog.clock and dialog.bout is not self._bouts[-1]:
            self.counts["stale_dialog"] += 1
            return True  # the request is rejected, so the dialog stays open
        if dialog.clock:
            dialog.bout.set_clock(*dialog.clock)
        user.dialog = None
        return True

    def _use_next_dialog(self, user):
        dialog = user.dialog
        current = self._bouts[-1]
        if self._random.random() < 0.5:
            self._type_name(user)
            dialog.format = self._random.choice(list(PERIOD_COUNTS))
            user.tablet.page.get_by_label("Format").select_option(dialog.format)
        assert user.tablet.tap_button("dialog button", "Begin")
        names = {"left": "", "right": ""} | dialog.names
        if dialog.bout is current:
            self._bouts.append(BoutModel(dialog.format, names))
        elif not (any(current.names.values()) or current.touches or current.events):
            current.names = names
            current.set_format(dialog.format)
        elif (current.names, current.kind) != (names, dialog.format):
            self.counts["stale_dialog"] += 1
            return True  # the request is rejected, so the dialog stays open
        user.dialog = None
        return True


def run_walk(create_piste, open_page, seed, step_count):
    kind = list(PERIOD_COUNTS)[seed % len(PERIOD_COUNTS)]
    piste = create_piste(kind=kind)
    tablets = [TabletDriver(open_page(), piste, "first"), TabletDriver(open_page(820, 1180), piste, "second")]
    walk = RandomWalk(seed, piste, tablets, kind, is_short=step_count <= 100)
    try:
        for _ in range(step_count):
            walk.run_step()
        walk.check_store()
    finally:
        print(*walk.log[-30:], f"{len(walk.log)} steps: {walk.counts}", sep="\n")
    return +walk.counts


def test_random_walk_short_agrees_with_model(create_piste, open_page):
    counts = run_walk(create_piste, open_page, seed=1, step_count=100)
    assert counts.keys() >= {
        "tap_decision",
        "tap_undo",
        "toggle_clock",
        "double_input",
        "dropped_connection",
        "stale_dialog",
    }


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(3, 6))
def test_random_walk_long_agrees_with_model(create_piste, open_page, seed):
    counts = run_walk(create_piste, open_page, seed, step_count=700)
    assert counts.keys() >= {"redone_event", "stale_dialog", "show_new_touch", "uncounted_touch", "answer_notice"}
