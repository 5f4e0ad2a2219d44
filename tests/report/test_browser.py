import re

import pytest
from playwright.sync_api import expect

from tests.report.hostile import HOSTILE, SCRIPT

PHONE, DESKTOP = 360, 1280
A4 = 703
"""Between the margins."""
UNFOLD = "document.querySelectorAll('details').forEach(one => one.open = true)"
SMALLEST_TEXT = """Math.min(99, ...[...document.querySelectorAll('figure text')].map(
    one => parseFloat(one.getAttribute('font-size')) * one.getScreenCTM().a || 99))"""
CLIPPED_OR_OVERLAPPING = """[...document.querySelectorAll('figure svg')].flatMap(chart => {
    const frame = chart.getBoundingClientRect();
    const labels = [...chart.querySelectorAll('.mark-text.role-mark text')];
    const boxes = labels.map(one => one.getBoundingClientRect());
    return labels.filter((_, n) => boxes[n].right > frame.right + 1 || boxes.some(
        (other, m) => m != n && Math.abs(other.top - boxes[n].top) < 0.8 * other.height));
}).map(one => one.textContent)"""
SMALLEST_POINTS = """Math.min(...[...document.querySelectorAll('body *:not(svg *)')].map(
    one => 0.75 * one.currentCSSZoom * parseFloat(getComputedStyle(one).fontSize)))"""
CUT_OFF = """selector => [...document.querySelectorAll(selector)].filter(
    one => one.scrollWidth > one.clientWidth + 1 || one.scrollHeight > one.clientHeight + 1
).map(one => one.innerText.slice(0, 60))"""


@pytest.fixture(scope="module")
def runs(pair, crowd, lone, failed):
    """Made before the browser starts, since Playwright keeps an event loop running."""
    return {"pair": pair, "crowd": crowd, "lone": lone, "failed": failed}


def opened(browser, run):
    page, faults = browser.new_page(), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda sent: sent.url == run.report.as_uri() or faults.append(sent.url))
    page.goto(run.report.as_uri())
    page.evaluate(UNFOLD)
    return page, faults


@pytest.mark.parametrize("name", ["pair", "crowd", "lone", "failed"])
def test_a_report_is_quiet_offline_and_legible_on_any_screen(runs, browser, name):
    page, faults = opened(browser, runs[name])
    for width in (PHONE, DESKTOP):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(SMALLEST_TEXT) >= 9.5
        assert page.evaluate(CLIPPED_OR_OVERLAPPING) == []
    links = page.eval_on_selector_all("a", "all => all.map(one => one.getAttribute('href'))")
    assert [link for link in links if page.locator(link).count() != 1] == []
    assert not {"nan", "None", "undefined"} & set(page.inner_text("body").split())
    assert faults == []


def test_the_users_text_stays_text(runs, browser):
    page, _ = opened(browser, runs["crowd"])

    assert page.locator("script, img, image, iframe, foreignObject").count() == 0
    assert page.title() == page.inner_text("h1") == SCRIPT
    models = page.locator("#times .model").all_text_contents()
    assert set(HOSTILE) - set(models) == {"\x1b[2J\x01 \u202eevil"}
    assert "\ufffd[2J\ufffd \ufffdevil" in models
    assert {SCRIPT, HOSTILE[1], HOSTILE[3]} < set(page.locator("#personas li").all_text_contents())
    assert f'whose "{SCRIPT}" is "{HOSTILE[1]}"' in page.text_content("#segments")
    drawn = page.locator("#contexts figure").first.locator("text").all_text_contents()
    assert {"constructor", "__proto__", "'+datum.x+'\\"} < set(drawn)


def test_fifteen_models_each_keep_a_mark_of_their_own(runs, browser):
    page, _ = opened(browser, runs["crowd"])
    marks = page.eval_on_selector_all(
        ".model",
        "all => all.map(one => [one.querySelector('.name').textContent,"
        " one.querySelector('path').outerHTML])",
    )
    colours = page.eval_on_selector_all(
        "#contexts figure:first-child .mark-line path",
        "all => all.map(one => one.getAttribute('stroke'))",
    )

    assert len({tuple(mark) for mark in marks}) == len({path for _, path in marks}) == 15
    assert sorted(colours) == sorted(re.findall("#[0-9a-f]{6}", "".join(dict(marks).values())))


@pytest.mark.parametrize("name", ["pair", "crowd"])
def test_a_phone_shows_the_whole_leaderboard_and_paper_shows_everything(runs, browser, name):
    page = browser.new_page(viewport={"width": PHONE, "height": 800})
    page.goto(runs[name].report.as_uri())
    assert page.evaluate(CUT_OFF, "#leaderboard .scroll:has(.board)") == []

    page.set_viewport_size({"width": A4, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate("[...document.querySelectorAll('dd')].every(one => one.checkVisibility())")
    assert page.locator("#leaderboard .wide").first.is_visible()
    assert page.evaluate(CUT_OFF, ".scroll, .shelf ol") == []
    assert page.evaluate(SMALLEST_POINTS) >= 7
    expect(page.locator("td:not(.text) + .text").first).to_have_css("padding-left", "20px")


def test_a_term_opens_the_glossary_at_its_meaning(runs, browser):
    page = browser.new_page(viewport={"width": DESKTOP, "height": 800})
    page.goto(runs["pair"].report.as_uri())
    assert page.locator("#glossary dt").first.is_hidden()
    page.locator("#answer a", has_text="ranking quality").first.click()

    expect(page.locator("dt:target")).to_have_text("ranking quality (ndcg)")
    expect(page.locator("dt:target")).to_be_in_viewport()
    expect(page.locator("nav a").first).to_be_in_viewport()


def test_the_dark_theme_reaches_the_charts(runs, browser):
    page, _ = opened(browser, runs["pair"])
    page.emulate_media(color_scheme="dark")
    ink = page.evaluate("getComputedStyle(document.body).color")
    label = page.locator("figure .role-mark text").first

    assert label.evaluate("one => getComputedStyle(one).fill") == ink
    assert min(map(int, re.findall(r"\d+", ink))) > 200
