"""End-to-end tests of the referee's page, behind the processes of a real `fera-live run`."""

import pytest
from playwright.sync_api import expect

from tests.support.command import wait_until
from tests.web.pages.canvas import count_green_pixels


@pytest.mark.smoke
def test_page_key_touch_and_replay_survive_display_restart(start_live_process, page, grey_video, toy_models):
    live_process = start_live_process("run", "--source", grey_video, "--models", toy_models, "--duration", 90)
    page.goto(live_process.url)
    expect(page.locator(".clock")).to_have_text("Practice")
    page.keyboard.press("r")
    expect(page.locator("#point")).to_have_text("No lamp")
    expect(page.locator("figcaption")).to_have_text("Replay of touch 1")

    page.keyboard.press("a")
    expect(page.locator(".lamp.lit")).to_have_text("Left hit")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#decided")).to_have_text("Given: Point left")

    live_process.get_workers()["display"].kill()
    expect(page.locator("#status")).to_contain_text("No link")
    expect(page.locator("#call")).to_have_class("old")
    expect(page.locator("#status")).to_have_text("The recording has ended")
    expect(page.locator(".chip small")).to_have_text(["\u2013", "1\u20130"])
    assert [call["lamps"] for call in live_process.calls] == [{"left": "on", "right": "none"}]


def test_page_real_touch_shows_lamp_call_and_replay(start_live_process, page, foil_clip):
    clip, options = foil_clip
    live_process = start_live_process("run", "--source", clip, *options, "--duration", 60)
    page.goto(live_process.url)
    wait_until(lambda: count_green_pixels(page, "#live") > 100)  # the right fencer's skeleton
    expect(page.locator(".lamp.lit")).to_have_text("Right hit")
    expect(page.locator("#point")).to_have_text("Point right")
    expect(page.locator("#confidence")).to_be_hidden()
    wait_until(lambda: page.evaluate("replay.currentTime > 1.4"))
    expect(page.locator(".bar.left").first).to_be_attached()
    expect(page.locator(".bar.right").first).to_be_attached()
    wait_until(lambda: count_green_pixels(page, "#bones") > 100)
