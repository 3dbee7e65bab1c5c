"""The upload page, on the in-process history server with the real analysis process."""

import re
import shutil

from playwright.sync_api import expect


def choose_video(page, path):
    page.get_by_label("Choose a video").set_input_files(path)
    expect(page.get_by_text("Add a touch here")).to_be_enabled()


def add_touch(page, time_s):
    page.get_by_label("Position in the replay").fill(str(time_s))
    page.get_by_text("Add a touch here").click()


def test_upload_page_keeps_marks_asks_about_duplicate_and_forgets_deleted_name(
    history_server, page, grey_video, tmp_path
):
    marks = page.locator("#marked button")
    page.goto(history_server.url + "upload.html")
    video = shutil.copy(grey_video, tmp_path / "Kowalska.mp4")
    choose_video(page, video)
    add_touch(page, 2.5)
    page.get_by_text("History", exact=True).click()
    page.get_by_text("Review a video").wait_for()
    page.go_back()
    expect(marks).to_have_text([re.compile("0:02.5")])
    other_video = tmp_path / "other.mp4"
    other_video.write_bytes(video.read_bytes() + bytes(8))
    choose_video(page, other_video)
    expect(marks).to_have_count(0)
    choose_video(page, video)
    expect(marks).to_have_count(1)

    page.get_by_text("Analyse", exact=True).click()
    page.get_by_text("Open the bout").click(timeout=120_000)
    expect(page.locator("#when")).to_contain_text("Touch 1 · 0:02 in the video")
    page.go_back()
    expect(marks).to_have_count(1)
    choose_video(page, shutil.copy(grey_video, tmp_path / "renamed.mp4"))
    page.get_by_text("Analyse", exact=True).click()
    expect(page.locator("dialog")).to_contain_text("in the history already: Kowalska.mp4")
    page.get_by_text("Analyse it again").click()
    expect(page.locator("#open")).to_have_attribute("href", "bout.html?bout=2", timeout=120_000)
    expect(page.locator("#state")).to_have_text("renamed.mp4 is in the history. Touches: 1.", timeout=120_000)

    history_server.request_json("bouts/2", "DELETE")
    with page.expect_response("**/upload") as response:
        page.reload()
    assert "renamed" not in response.value.text()
    assert "renamed" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_upload_page_error_is_plain_and_on_screen(history_server, open_page, grey_video):
    page = open_page(390, 664)
    page.goto(history_server.url + "upload.html")
    choose_video(page, grey_video)
    page.get_by_text("Analyse", exact=True).click()
    message = "The lamps could not be found in grey.mp4. Mark them, or a buzzer, or add each touch."
    expect(page.locator("#state")).to_have_text(message, timeout=120_000)
    for width, height in ((390, 664), (664, 390), (1180, 820)):
        page.set_viewport_size({"width": width, "height": height})
        for scroll_y in (0, 9999):
            page.evaluate("(y) => scrollTo(0, y)", scroll_y)
            expect(page.locator("#state")).to_be_in_viewport(ratio=1)


def test_upload_page_transfer_can_be_cancelled_and_drop_is_reported(history_server, page, grey_video):
    held_requests = []
    page.route(
        "**/upload?id=*",
        lambda route: held_requests.append(route) if route.request.method == "PUT" else route.fallback(),
    )
    page.goto(history_server.url + "upload.html")
    choose_video(page, grey_video)
    page.get_by_text("Analyse", exact=True).click()
    page.get_by_text("Cancel").click()
    expect(page.locator("#state")).to_be_hidden()
    page.get_by_text("Analyse", exact=True).click()
    expect(page.locator("#state")).to_have_text("Sending grey.mp4…")
    held_requests[-1].abort()
    expect(page.locator("#state")).to_contain_text("The link dropped")
    expect(page.locator("#send")).to_be_enabled()
