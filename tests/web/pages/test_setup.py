"""The set-up page, on a real `run` process with a fake webcam."""

import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from fera_live.formats.profile import read_profile
from tests.support.command import wait_until


@pytest.fixture
def trigger_hit(fake_camera):
    """Return a function that lights the fake webcam's lamp until `expected_element` is visible."""

    def trigger_hit(expected_element):
        time.sleep(1.3)  # the lamp must have been dark this long to count as a new hit
        fake_camera.update_state(lamp=2)
        expect(expected_element).to_be_visible()
        fake_camera.update_state(lamp=None)

    return trigger_hit


def drag_handle(page, handle, dx, dy):
    """Drag `handle` by (`dx`, `dy`), in fractions of the image, and wait until the profile is saved."""
    box = handle.bounding_box()
    sheet = page.locator(".sheet").bounding_box()
    x = box["x"] + box["width"] / 2
    y = box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + dx * sheet["width"], y + dy * sheet["height"], steps=3)
    with page.expect_response("**/profile"):
        page.mouse.up()


def test_setup_page_settings_and_bout_survive_crash(start_live_process, page, trigger_hit, toy_models, tmp_path):
    live_process = start_live_process("run", "--models", toy_models)
    page.goto(live_process.url + "setup.html")
    expect(page.locator("#status")).to_have_text("No picture from the camera")
    page.get_by_label("Camera", exact=True).select_option(label="2: Piste camera")
    expect(page.locator("#rate")).to_contain_text("Only 15 frames a second")
    page.get_by_label("Short exposure").check()
    expect(page.locator("#in-view")).to_have_text("No fencers in view")
    expect(page.locator("#models")).to_have_text("Poses come from pose.onnx (cpu).")

    page.get_by_text("Mark the piste").click()
    drag_handle(page, page.locator(".corner").first, 0.1, -0.1)
    page.get_by_text("Swap the picture").click()
    page.get_by_text("Red and green").click()
    expect(page.locator(".mirrored .region")).to_have_count(2)
    expect(page.locator("#white-warning")).to_be_visible()
    drag_handle(page, page.locator(".region.right_on span"), -0.19, 0.21)
    drag_handle(page, page.locator(".region.right_on .grip"), 0.02, 0)
    profile = read_profile(tmp_path / "home/fera-live/piste.toml")
    assert profile.camera == 2
    assert profile.mirror
    assert profile.piste[0] == pytest.approx((0.16, 0.52), abs=0.01)
    assert profile.exposure == "short"
    assert profile.lamps["right_on"] == pytest.approx((0.81, 0.41, 0.89, 0.49), abs=0.01)

    page.get_by_text("Make a test hit").click()
    trigger_hit(page.get_by_text("The right lamp lit"))
    page.get_by_role("button", name="Swap the lamps").click()
    trigger_hit(page.get_by_text("The left lamp lit"))
    page.get_by_text("That is right").click()
    expect(page.locator("#links img")).to_have_count(2)
    page.get_by_role("link", name="Referee", exact=True).click()
    trigger_hit(page.locator(".chip"))
    page.locator("[data-decision=left]").click()
    expect(page.locator(".score")).to_have_text(["1", "0"])
    expect(page.locator("figcaption")).to_have_text("Replay of touch 1")
    assert [call["lamps"] for call in wait_until(lambda: live_process.calls)] == [{"left": "on", "right": "unknown"}]

    children = live_process.get_child_processes()
    live_process.process.kill()
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    same_port = ("--port", urlsplit(live_process.url).port)
    restarted_process = start_live_process("run", "--models", toy_models, *same_port)
    expect(page.locator("#status")).to_have_text("No fencers in view")  # the page reconnects with its old token
    expect(page.locator("#when")).to_contain_text("Earlier: touch 1")
    expect(page.locator(".score")).to_have_text(["1", "0"])
    wait_until(lambda: page.evaluate("replay.currentTime > 0 && !replay.paused"))
    trigger_hit(page.locator(".chip:nth-child(2) .dot.left.on"))

    restarted_process.stop_process()
    start_live_process("run", "--models", toy_models, *same_port, ready_text="On this machine")
    expect(page.locator("#status")).to_contain_text("Scan its new QR code")
