"""Touches during a rest, after time and after the winning hit."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

from fera_live.history.bout.bout_format import BOUT_FORMATS
from fera_live.history.bout.clock import BoutClock
from fera_live.history.bout.events import AddTouchEvent, CardEvent, DecisionEvent
from fera_live.history.bout.score_sheet import EventRow, compute_score_sheet
from fera_live.history.store.database import DATABASE_FILE, Store
from fera_live.history.store.queries import read_bout
from fera_live.web.display.shared_state import RunClockControl, SetClockControl
from tests.support.piste_driver import PisteDriver

GOLDEN_STORE = Path(__file__).parents[2] / "golden/6e8a264/store"
REST = BoutClock(1, 40, resting=True)


def create_resting_piste(directory):
    piste = PisteDriver(directory, kind="elimination")
    piste.send_control(SetClockControl(1, 1))
    piste.send_control(RunClockControl(True))
    assert piste.advance_time(1).status.clock.resting
    return piste


def test_score_sheet_uncounted_point_has_reason():
    clocks = [REST, BoutClock(2, 0), *[BoutClock(2, 5)] * 11]
    rows = [EventRow(number, DecisionEvent(number, "left"), clock) for number, clock in enumerate(clocks, 1)]
    sheet = compute_score_sheet(rows, BOUT_FORMATS["veterans"], BoutClock(2, 5))[0]
    assert sheet.score == {"left": 10, "right": 0}
    assert sheet.uncounted == {1: "rest", 2: "time", 13: "won"}


def test_added_touch_after_touch_in_rest_counts(tmp_path):
    piste = create_resting_piste(tmp_path)
    piste.add_event(DecisionEvent(piste.add_touch(), "left"))
    piste.add_event(DecisionEvent(piste.add_event(AddTouchEvent()).bout.touches[-1].id, "right"))
    assert piste.score == (0, 1)


def test_rest_resumes_when_win_is_undone(tmp_path):
    piste = create_resting_piste(tmp_path)
    piste.add_event(CardEvent("left", "black"))
    piste.undo_event()
    assert piste.advance_time(10).status.clock == BoutClock(1, 50, running=True, resting=True)


def test_migration_schema_3_keeps_points_given_during_rest(tmp_path):
    directory = shutil.copytree(GOLDEN_STORE, tmp_path / "store")
    with contextlib.closing(sqlite3.connect(directory / DATABASE_FILE, autocommit=True)) as database:
        database.execute("UPDATE bouts SET details = json_set(details, '$.kind', 'elimination') WHERE id = 2")
        database.execute("""UPDATE touches SET clock = '{"period":1,"left_s":40,"running":true,"resting":true}'""")
    with Store(directory) as store:
        bout = read_bout(store, 2)
    assert any(touch.decided == "left" and touch.decided_by == "tablet" for touch in bout.touches)
    assert bout.sheet.uncounted == {}
