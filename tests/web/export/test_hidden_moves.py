"""A hidden touch's moves must not leak through another replay whose clip overlaps it."""

import numpy as np
import pytest

from fera_live.bus.messages import Clip, Moves, Replay, ReplayRequest
from fera_live.history.bout.events import DecisionEvent
from fera_live.web.export.overlay import read_overlay
from tests.support.phrases import parse_moves
from tests.support.piste_driver import PisteDriver, create_touch

NO_MOVES = {"left": [], "right": []}


def store_replay(piste, event):
    """Store `event` with a clip from 0 s to 10 s, and return its id in the store."""
    timeline = {"left": parse_moves("2.5-3 lunge"), "right": parse_moves("7.5-8 fleche")}
    piste.send_messages(
        Moves(9, timeline, NO_MOVES, np.zeros((2, 26))), event, Replay(event.id, Clip([0, 10], (1280, 720)))
    )
    return piste.view.bout.touches[-1].id


def read_move_names(piste, touch_id):
    return [move.moves[0] for side_moves in read_overlay(piste.store, touch_id).moves.values() for move in side_moves]


@pytest.mark.parametrize(("trainee", "expected"), [(True, []), (False, ["lunge", "fleche"])])
def test_overlay_replay_now_hides_moves_from_trainee(tmp_path, trainee, expected):
    piste = PisteDriver(tmp_path, trainee=trainee)
    piste.send_messages(create_touch(3))
    assert read_move_names(piste, store_replay(piste, ReplayRequest("mark", 10))) == expected


def test_overlay_later_touch_hides_moves_of_uncalled_touch(tmp_path):
    piste = PisteDriver(tmp_path, trainee=True)
    hidden_id = piste.send_messages(create_touch(3)).bout.touches[0].id
    later_id = store_replay(piste, create_touch(8, left=None))
    assert read_move_names(piste, later_id) == ["fleche"]
    piste.add_event(DecisionEvent(hidden_id, "left"))
    assert read_move_names(piste, later_id) == ["lunge", "fleche"]
