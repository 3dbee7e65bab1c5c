"""Elements that must be visible, uncovered and free of overflow at each viewport size."""

import pytest
from playwright.sync_api import expect

from fera_live.history.bout.events import CardEvent, DecisionEvent, PointEvent
from fera_live.web.display.shared_state import PauseControl, RunClockControl, SetClockControl
from tests.support.tablets import TabletDriver

LONG_NAME = "Maximilienne-Alexandrine de la Tour d'Auvergne-Lauraguais II"
AUDIENCE_SIZES = [(1920, 1080), (1920, 950), (1280, 720), (1024, 768), (820, 1180), (1080, 1920), (390, 750)]
IS_UNCOVERED = """(element) => {
    const { left, right, top, bottom } = element.getBoundingClientRect();
    return [top + 2, bottom - 2].every((y) => element.contains(document.elementFromPoint((left + right) / 2, y)));
}"""
MEASURE_OVERFLOW = """() => {
    const { scrollWidth, scrollHeight } = document.documentElement;
    return [scrollWidth - innerWidth, scrollHeight - innerHeight];
}"""
LIST_OVERFLOWING_LABELS = """(elements) => elements.filter((element) => {
    const range = new Range();
    range.selectNodeContents(element);
    const [label, box] = [range.getBoundingClientRect(), element.getBoundingClientRect()];
    return label.width > box.width - 2 || label.top < box.top + 2;
}).map((element) => element.textContent)"""


def assert_in_view_at_any_scroll(page, *selectors):
    for scroll_top in (0, 10_000):
        page.locator("main").evaluate("(main, top) => main.scrollTo(0, top)", scroll_top)
        assert [selector for selector in selectors if not page.locator(selector).evaluate(IS_UNCOVERED)] == []
    assert page.locator("#edit").evaluate(IS_UNCOVERED)
    assert page.evaluate(MEASURE_OVERFLOW) == [0, 0]


@pytest.mark.parametrize(("size", "language"), [((390, 750), "en"), ((360, 620), "fr")])
def test_portrait_phone_keeps_call_and_notice_in_view(create_piste, open_page, size, language):
    piste = create_piste(kind="pool", language=language)
    tablet = TabletDriver(open_page(*size), piste)
    piste.send_controls(SetClockControl(1, 1), RunClockControl(True))
    piste.add_touch()
    tablet.wait_until_synchronized()
    expect(tablet.page.locator("#notice button")).to_have_count(3)  # "Draw lots", and one per fencer
    assert_in_view_at_any_scroll(tablet.page, "#notice", "#point")
    piste.send_controls(PauseControl(None))
    tablet.wait_until_synchronized()
    expect(tablet.page.locator("#notice button")).to_have_count(1)
    assert_in_view_at_any_scroll(tablet.page, "#notice", "#point", "#line")
    tablet.tap_button("#correct")
    assert tablet.page.locator(".lamp-row.left").evaluate(IS_UNCOVERED)


def test_audience_page_fits_each_screen(create_piste, page):
    piste = create_piste(kind="elimination", left=LONG_NAME, right=LONG_NAME)
    touch_id = piste.add_touch()
    piste.add_events(CardEvent("left", "yellow"), DecisionEvent(touch_id, "left"))
    page.goto(piste.audience_url)
    for expected_text in ("Point left", "wins"):
        expect(page.locator("#decision")).to_contain_text(expected_text)
        for width, height in AUDIENCE_SIZES:
            page.set_viewport_size({"width": width, "height": height})
            assert page.evaluate(MEASURE_OVERFLOW) == [0, 0], (width, height)
            assert page.locator(".name").first.evaluate("(name) => name.scrollHeight <= name.clientHeight + 2")
        piste.add_events(*[PointEvent("left", 1)] * 14)


@pytest.mark.parametrize(("size", "language"), [((1180, 820), "en"), ((390, 750), "fr")])
def test_unknown_lamps_and_decision_buttons_contain_their_labels(create_piste, open_page, size, language):
    piste = create_piste(language=language)
    piste.add_touch("unknown", "unknown")
    page = TabletDriver(open_page(*size), piste).page
    expect(page.locator(".lamps.unknown")).to_have_count(2)
    assert page.locator(".lamp, footer button:visible").evaluate_all(LIST_OVERFLOWING_LABELS) == []
