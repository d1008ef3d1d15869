import re
import sys
from collections import Counter
from html import unescape
from pathlib import Path

import matplotlib
import pytest

from rotwatch.core.clock import now_us
from rotwatch.core.text import printable
from rotwatch.store.records import write_records
from tests.render.traffic import AWKWARD, fill_awkwardly, fire, traffic
from tests.support.browser import NAMES, chromium
from tests.support.commands import run_cli
from tests.support.needs import program
from tests.support.records import make_call

# A missing glyph or a bad axis is only a warning to matplotlib. Its older versions use names that pyparsing warns of.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning", "ignore:.* deprecated - use")

SMALLEST_CHART_TEXT = """() => Math.min(...[...document.querySelectorAll("svg text")].map(
    text => parseFloat(getComputedStyle(text).fontSize) * text.ownerSVGElement.getScreenCTM().a))"""
OVERLAPPING_CHART_TEXT = """() => [...document.querySelectorAll("svg")].flatMap(svg => {
    const boxes = [...svg.querySelectorAll("text")].map(text => [text.textContent, text.getBoundingClientRect()]);
    return boxes.flatMap(([a, one], at) => boxes.slice(at + 1)
        .filter(([, two]) => one.left < two.right && two.left < one.right)
        .filter(([, two]) => one.top + 2 < two.bottom && two.top + 2 < one.bottom)
        .map(([b]) => [a, b]));
})"""


def html(*arguments):
    return run_cli("report", "--format", "html", *arguments).stdout


def two_models(store):
    write_records(store, [*traffic(900), *traffic(1500, rots=False, model="steady", seed=1)])
    fire(store, 2)


def test_it_holds_every_part_with_the_verdicts_first(store):
    two_models(store)
    page = html()
    parts = [
        'id="verdicts"',
        "more failures, from about",
        "Models compared on",
        "Pass rate against prompt length for review / m",
        "day by day",
        "with 1 alerts",
        "by length and depth",
        "What fills the prompts",
        "Worst sessions",
        "Warning signs against “complaint”",
    ]
    assert [page.index(part) for part in parts] == sorted(page.index(part) for part in parts)
    assert re.search(r">window \d+k</text>", page)
    assert not re.search(r"https?:|<script|@import", page)
    ids = Counter(re.findall(r' id="([^"]+)"', page))
    assert max(ids.values()) == 1
    assert set(re.findall(r'(?:url\(|href=")#([^")]+)', page)) <= set(ids)


@pytest.mark.slow
def test_curves_that_measure_different_things_are_not_compared(store):
    write_records(store, [*traffic(90), *traffic(90, judge="ratings", model="rated", seed=1)])
    assert "Models compared" not in html()


@pytest.mark.parametrize("sizes", [[None], [0], [1, 1], [5, 3_000_000]])
def test_the_thinnest_data_still_draws(store, sizes):
    write_records(store, [make_call(time_us=now_us() - 1, input_tokens=size, correct=False) for size in sizes])
    page = html()
    assert "Unknown" in page
    assert not re.search(r"\b(nan|None)\b(?! in the)", page)


def test_the_users_matplotlib_settings_are_neither_used_nor_changed(store):
    write_records(store, traffic(30))
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        assert ">Prompt length in tokens</text>" in html()
        assert matplotlib.rcParams["text.usetex"]


def test_without_the_extra_it_says_how_to_get_it(store, monkeypatch):
    monkeypatch.delitem(sys.modules, "rotwatch.render.html", raising=False)
    monkeypatch.setitem(sys.modules, "jinja2", None)
    assert "pip install 'rotwatch[html]'" in run_cli("report", "--format", "html", status=2).stderr


def test_names_are_escaped(store):
    name = "".join(AWKWARD)
    fill_awkwardly(store, name)
    page = html("--by", name)
    assert not re.search("<script|<img|[\x1b\u202e]", page)
    assert f"<bdi>{printable(name)}</bdi>" in unescape(page)


@pytest.fixture(scope="module")
def browser():
    with chromium(program(*NAMES)) as launched:
        yield launched


@pytest.fixture
def open_report(browser):
    """Opens the report from a file, and afterwards checks that it asked for nothing else and raised no error."""
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    path = Path("report.html").absolute()

    def open_page(*arguments):
        run_cli("report", "-o", path, *arguments)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert (requests, errors) == ([path.as_uri()], [])


@pytest.mark.slow
def test_it_reads_on_a_phone_a_tablet_and_a_desktop(store, open_report):
    two_models(store)
    page = open_report()
    for width in (375, 768, 1024, 1440):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.evaluate(SMALLEST_CHART_TEXT) >= 11
        assert page.evaluate(OVERLAPPING_CHART_TEXT) == []
        assert page.locator(".verdict").first.bounding_box()["y"] < 400
    assert page.locator(".verdict .badge").all_inner_texts() == ["▼ Rot", "✓ Steady"]


@pytest.mark.slow
def test_it_prints_dark_on_white_even_from_dark_mode(store, open_report):
    two_models(store)
    page = open_report()
    page.set_viewport_size({"width": 680, "height": 1000})
    page.emulate_media(media="print", color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert page.evaluate("document.documentElement.scrollWidth") == 680
    assert page.evaluate(SMALLEST_CHART_TEXT) >= 10
    assert 3 <= len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) <= 6


@pytest.mark.slow
def test_awkward_names_show_as_they_are_and_fit_a_phone(store, open_report):
    name = "".join(AWKWARD)
    fill_awkwardly(store, name)
    page = open_report("--by", name)
    page.set_viewport_size({"width": 375, "height": 800})
    assert page.locator(".verdict bdi").first.text_content() == printable(name)
    assert page.locator("script, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375
