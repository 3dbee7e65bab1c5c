"""The reviewer's opinions and shadow mode, on the page of a real `run` process."""

import json

import psutil
from playwright.sync_api import expect

from fera_live.history.store.database import Store
from fera_live.web.server.subprocesses import WorkerModule
from tests.support.club import store_bout
from tests.support.command import wait_until

MEASURE_HEATMAP_CENTRE = """(canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const alphas = data.filter((_, index) => index % 4 == 3);
    const total = (weight) => alphas.reduce((sum, alpha, index) => sum + alpha * weight(index % canvas.width), 0);
    return total((x) => x / canvas.width) / total(() => 1);
}"""


def test_live_page_with_reviewer_shows_opinion_and_labels_touches(
    start_live_process, page, toy_reviewer, toy_models, grey_video, tmp_path
):
    options = ("--models", toy_models, "--store", tmp_path, "--reviewer", toy_reviewer)
    live_process = start_live_process("run", "--source", grey_video, *options, "--duration", 200)
    page.goto(live_process.url)
    with Store(tmp_path) as store, store.write_transaction():
        run_name = store.query_scalar("SELECT name FROM runs")
        _, last_touch_id = store_bout(store, ["left", "right"])
        store.execute("UPDATE runs SET bout = (SELECT max(id) FROM bouts) WHERE name = ?", run_name)
    expect(page.locator("#point")).to_have_text("Your call")
    expect(page.locator("#opinion")).to_contain_text("Second opinion: Priority right", timeout=90_000)
    expect(page.locator("#attention .bar")).to_have_count(8)
    page.get_by_text("Where it looked").click()
    expect(page.locator("#looked")).to_have_attribute("aria-pressed", "true")
    assert 0.53 < page.locator("#bones").evaluate(MEASURE_HEATMAP_CENTRE) < 0.8

    page.get_by_text("History").click()
    page.get_by_text("Label touches").click()
    expect(page.locator("figcaption")).to_have_text("Replay of touch 2")
    wait_until(lambda: page.evaluate("replay.currentTime > 0.8"))
    expect(page.locator("#looked")).to_be_hidden()
    page.get_by_text("Priority right").click()
    expect(page.locator("figcaption")).to_have_text("Replay of touch 1")
    assert [touch["id"] for touch in json.loads(live_process.send_request("queue")[1])] == [last_touch_id - 1]
    page.get_by_text("Undo").click()
    expect(page.locator("figcaption")).to_have_text("Replay of touch 2")
    assert len(json.loads(live_process.send_request("queue")[1])) == 2

    children = psutil.Process(live_process.process.pid).children(recursive=True)
    (reviewer,) = (child for child in children if WorkerModule.REVIEWER in child.cmdline())
    live_process.process.kill()
    wait_until(lambda: not reviewer.is_running() or reviewer.status() == psutil.STATUS_ZOMBIE, 20)


def test_shadow_mode_hides_suggestion_and_reports_agreement(start_live_process, page, toy_models, grey_video, tmp_path):
    options = ("--models", toy_models, "--store", tmp_path, "--touch", "left=on@0.3,right=on@0.3")
    live_process = start_live_process("run", "--source", grey_video, *options, "--shadow", "--duration", 200)
    page.goto(live_process.url)
    wait_until(lambda: live_process.calls)
    page.locator("[data-decision=left]").click()
    expect(page.locator("#decided")).to_have_text("Given: Point left")
    expect(page.locator("#line")).to_contain_text("Shadow mode")
    live_process.send_request("bouts/1/next", "POST", {})
    page.get_by_text("History").click()
    expect(page.locator("#shadow")).to_contain_text("a suggestion for 0 of 1 two-lamp touches")
    live_process.stop_process()
    assert "In shadow mode, two-lamp touches decided: 1." in "".join(live_process.stderr_lines)
