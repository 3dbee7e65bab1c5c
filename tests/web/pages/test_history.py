"""The history page on the in-process server: an upload against `analyze --save`, deletion and retention."""

import json
import shutil

import numpy as np
from playwright.sync_api import expect

from tests.support.command import invoke_cli_expecting_error, invoke_cli_jsonl, wait_until
from tests.support.videos import write_video

LAMP_REGIONS = {"left_on": [0.3, 0.2, 0.36, 0.28], "right_on": [0.64, 0.2, 0.7, 0.28]}  # the upload page's defaults


def render_image(t):
    image = np.full((180, 320, 3), 60, np.uint8)
    if t > 1:
        image[36:51, 96:116] = (30, 30, 240)  # red, in the `left_on` region
    return image


def test_upload_matches_analyze_save_and_can_be_deleted(history_server, page, toy_models, tmp_path):
    video = write_video(tmp_path / "Zoé's pool.mp4", [index / 15 for index in range(75)], render_image)
    lamps_path = tmp_path / "lamps.json"
    lamps_path.write_text(json.dumps(LAMP_REGIONS))
    store_directory = history_server.store.directory
    options = ("--lamps", lamps_path, "--touch", "right=on@4", "--camera-delay", -0.25, "--models", toy_models)
    calls = invoke_cli_jsonl("analyze", video, *options, "--save", "--store", store_directory)
    assert [call["point"] for call in calls] == ["unknown", "right"]  # unknown, as the white lamps have no regions
    assert [call["bout"] for call in calls] == [1, 1]

    page.goto(history_server.url)
    page.get_by_text("Review a video").click()
    expect(page.get_by_label("Choose a video")).to_be_visible()
    page.get_by_label("Choose a video").set_input_files(video)
    page.get_by_text("Red and green").click()
    expect(page.locator("#white-warning")).to_be_visible()
    page.get_by_label("The picture's delay").fill("-0.25")
    page.get_by_label("Position in the replay").fill("4")
    page.get_by_label("Left", exact=True).select_option("none")
    page.get_by_text("Add a touch here").click()
    page.get_by_text("Analyse", exact=True).click()
    page.get_by_text("Analyse it again").click()
    page.get_by_text("Open the bout").click()
    wait_until(lambda: page.evaluate("window.replay?.currentTime > 0.1"))

    def list_touches(bout_id):
        touches = history_server.request_json(f"bouts/{bout_id}")["bout"]["touches"]
        return [
            (touch["time_s"], touch["lamps"], touch["suggestion"]["call"], bool(touch["clip"])) for touch in touches
        ]

    assert list_touches(2) == list_touches(1)
    assert history_server.request_json("bouts/2")["bout"]["touches"][1]["hit_time_s"] == 3.75
    assert [(time_s, clip) for time_s, *_, clip in list_touches(2)] == [(1.066667, True), (4, True)]
    page.locator("[data-decision=left]").click()
    expect(page.locator(".score")).to_have_text(["1", "0"])
    page.get_by_text("Bout…").click()
    page.get_by_text("Delete the bout").click()
    page.get_by_text("Erase it").click()
    expect(page.locator("a.bout")).to_have_count(1)
    assert len(list(store_directory.rglob("*.mp4"))) == 2  # the first bout's clips; the upload is deleted


def test_history_page_retention_choice_is_stored(history_server, page):
    page.goto(history_server.url)
    expect(page.get_by_label("Keep video for")).to_have_value("30")
    page.get_by_label("Keep video for").select_option("7")
    page.get_by_text("Erase older video").click()
    wait_until(lambda: history_server.request_json("keeping") == {"days": 7})


def test_analyze_save_invalid_arguments_are_rejected(grey_video, tmp_path):
    track_path = shutil.copy(grey_video, tmp_path / "bout.npz")
    assert "only a video" in invoke_cli_expecting_error("analyze", track_path, "--save")
    assert "add --save" in invoke_cli_expecting_error("analyze", grey_video, "--store", tmp_path)
