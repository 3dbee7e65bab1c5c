"""The history page's report of deleted clips, after the retention job of a real `history` process."""

import os
import time

from playwright.sync_api import expect

from fera_live.history.store.clip_retention import enforce_retention
from fera_live.history.store.clock_jumps import DAY_S
from fera_live.history.store.database import Store


def test_history_page_after_long_absence_lists_removed_and_held_clips(start_live_process, page, tmp_path, monkeypatch):
    now = time.time()
    with Store(tmp_path / "store") as store, monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now - 40 * DAY_S)
        for age_days in (40, 41, 75):
            clip = store.get_clip_path("20260101-120000-abcdef", age_days)
            clip.write_bytes(b"video")
            os.utime(clip, (0, now - age_days * DAY_S))
        enforce_retention(store)
    page.goto(start_live_process("history", "--store", store.directory).url)
    expect(page.locator("#removals")).to_contain_text("replays removed: 1 (1 MB)")
    expect(page.locator("#removals")).to_contain_text("They had passed the 30-day limit.")
    expect(page.locator("#removals")).to_contain_text("some old replays (2) are kept")
    assert len(list(store.clip_directory.iterdir())) == 2
