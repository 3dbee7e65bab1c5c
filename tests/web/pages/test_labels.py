"""The labelling page, on the in-process history server."""

from playwright.sync_api import expect

from tests.support.club import store_bout


def test_label_page_after_reload_shows_changes_and_removes_label(history_server, page):
    def tap_button(name):
        page.clock.fast_forward(1000)  # past the double-tap interval
        page.get_by_role("button", name=name, exact=True).click()

    store_bout(history_server.store, ["left", "right"])
    labels = page.locator("#labels button")
    caption = page.locator("figcaption")
    page.clock.install()
    page.goto(history_server.url + "label.html")
    expect(caption).to_have_text("Replay of touch 2")
    tap_button("Priority right")
    expect(labels).to_have_count(1)

    page.reload()
    expect(caption).to_have_text("Replay of touch 1")
    expect(page.locator("#progress")).to_contain_text("Labelled: 1.")
    labels.filter(has_text="Touch 2 · Priority right").click()
    expect(caption).to_have_text("Replay of touch 2")
    expect(page.locator("[data-decision=right]")).to_have_attribute("aria-pressed", "true")
    tap_button("Simultaneous")
    expect(labels).to_contain_text(["Simultaneous"])
    assert history_server.store.query_scalar("SELECT label FROM touches WHERE id = 2") == "none"
    tap_button("Undo")
    expect(labels).to_contain_text(["Priority right"])
    tap_button("Remove label")
    expect(labels).to_have_count(0)
    assert len(history_server.request_json("queue")) == 2
