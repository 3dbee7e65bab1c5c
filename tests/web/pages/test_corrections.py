"""Corrections of touches from the page, and their rejudging."""

import contextlib
import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from fera_live.history.bout.events import CorrectionEvent
from fera_live.history.store import bouts
from fera_live.history.store.database import Store
from tests.support.command import wait_until
from tests.support.tablets import TabletDriver
from tests.support.web_server import HistoryServer

GOLDEN_STORE = Path(__file__).parents[2] / "golden/6e8a264/store"


@pytest.fixture
def store_directory(tmp_path):
    return shutil.copytree(GOLDEN_STORE, tmp_path / "store")


def tap_button(page, name):
    page.locator("#call, dialog").get_by_role("button", name=name, exact=True).last.click()


def pause_replay_at(page, fraction):
    expect(page.locator(".pin").first).to_be_visible()
    lanes = page.locator(".lanes")
    lanes.click(position={"x": fraction * lanes.bounding_box()["width"], "y": 20})


def test_history_page_corrects_moves_adds_and_removes_touch(start_live_process, page, store_directory):
    history = start_live_process("history", "--store", store_directory, "--confidence", 0.5)
    page.goto(history.url + "bout.html?bout=1")
    tap_button(page, "Correct…")
    tap_button(page, "Left off target")
    expect(page.locator("#point")).to_have_text("Suggests: No point")
    expect(page.locator("#when")).to_contain_text("corrected")

    tap_button(page, "The hit is on this frame")
    expect(page.locator(".toast")).to_contain_text("First pause")
    pause_replay_at(page, 0.5)
    expect(page.locator("#moment")).to_have_text(re.compile(r"\u22121\.[23]"))
    tap_button(page, "The hit is on this frame")
    expect(page.locator("#moment")).to_have_text("+0.00 s")
    tap_button(page, "Undo the correction")
    expect(page.locator("#moment")).to_have_text(re.compile(r"\u22121\.[23]"))

    tap_button(page, "Add a missed touch…")
    tap_button(page, "On this frame of the replay")
    expect(page.locator("#when")).to_contain_text(re.compile("Touch 1 .* added"))
    tap_button(page, "Left hit")
    tap_button(page, "Right dark")
    expect(page.locator("#point")).to_have_text("Point left")
    page.locator("[data-decision=left]").click()
    expect(page.locator("#decided")).to_have_text("Given: Point left")
    tap_button(page, "Done")

    page.locator(".chip").last.click()
    tap_button(page, "Correct…")
    tap_button(page, "Remove the touch")
    expect(page.locator("#point")).to_have_text("Touch removed")
    expect(page.locator("[data-decision=left]")).to_be_disabled()
    rows = csv.DictReader(history.send_request("bouts/1/export")[1].decode("utf-8-sig").splitlines())
    assert [(row["decision"], row["correction"]) for row in rows][:2] == [("left", "added"), ("", "removed")]
    assert history.send_request("touches/1/export?whole=true")[0] == 200
    for expected_label in ("Touch 2: correction", "Touch 1: Point left", *["Touch 1: correction"] * 2, "Added touch"):
        expect(page.locator("#undo small")).to_have_text(expected_label)
        with page.expect_response("**/bouts/1"):
            page.locator("#undo").click()
    expect(page.locator(".chip")).to_have_count(1)
    expect(page.locator("#decided")).to_contain_text("Point right")


def test_server_start_judges_correction_left_pending(start_live_process, store_directory):
    with Store(store_directory) as store:
        bouts.add_event(store, 1, CorrectionEvent(1, {"left": "none"}))
    history = start_live_process("history", "--store", store_directory)
    suggestion = wait_until(lambda: json.loads(history.send_request("bouts/1")[1])["bout"]["touches"][0]["suggestion"])
    assert suggestion["point"] == "right"


def test_french_page_one_tap_resolves_unknown_lamp(page, store_directory):
    with contextlib.closing(HistoryServer(store_directory, language="fr")) as server:
        page.goto(server.url + "bout.html?bout=2")
        page.locator(".chip").nth(3).click()
        expect(page.locator("#point")).to_have_text("Lampe allumée à gauche ?")
        expect(page.locator("#confidence")).to_be_hidden()
        expect(page.locator(".lamps.left")).to_contain_class("unknown")
        tap_button(page, "Gauche éteinte")
        server.judge_pending_touch()
        expect(page.locator("#point")).to_have_text("Point à droite")
        expect(page.locator("#correction")).to_be_hidden()


def test_live_scoreboard_tap_resolves_unknown_lamp(create_piste, page):
    piste = create_piste()
    piste.add_touch(left="unknown", attacker=None)
    tablet = TabletDriver(page, piste)
    expect(page.locator("#point")).to_have_text("Did the left lamp light?")
    assert tablet.tap_button(".lamp.left.off_target")
    expect(page.locator("#when")).to_contain_text(re.compile("ouch 1 .* corrected"))
    expect(page.locator(".chip .dot.left.off_target")).to_have_count(1)


def test_live_page_adds_missed_touch_and_keeps_it_through_restart(create_piste, page):
    piste = create_piste()
    piste.add_touch(right=None)
    tablet = TabletDriver(page, piste)
    assert tablet.tap_button("[data-decision=left]")
    expect(page.locator(".score")).to_have_text(["1", "0"])
    assert tablet.tap_button("#correct")
    assert tablet.tap_button("#correction button", "Remove the touch")
    expect(page.locator(".score")).to_have_text(["0", "0"])

    assert tablet.tap_button("#correction button", "Add a missed touch…")
    assert tablet.tap_button("dialog button", "In the last 10 seconds")
    expect(page.locator("#point")).to_have_text("No lamp")
    assert tablet.tap_button("#correction [aria-label='Right hit']")
    piste.judge_pending_touch()
    tablet.wait_until_synchronized()
    expect(page.locator("#point")).to_have_text("Point right")
    assert tablet.tap_button("[data-decision=right]")
    expect(page.locator("#correction")).to_be_hidden()

    piste.restart_display(tablet)
    expect(page.locator(".score")).to_have_text(["0", "1"])
    expect(page.locator(".chip.removed")).to_have_count(1)
