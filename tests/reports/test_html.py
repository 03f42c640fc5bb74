"""The HTML report, in a real browser."""

import json

import pytest

from tests.helpers.browser import visit  # noqa: F401
from tests.helpers.recorded import case, record

MARKUP = "</script><!--<script><img src=x onerror=\"document.title='ran'\"> $data \x1b\u202e"


@pytest.fixture
def show(project, visit):  # noqa: F811
    def open_report(*arguments, command="report", **options):
        assert project(command, *arguments, "-o", "page.html").code != 2
        return visit((project.root / "page.html").as_uri(), **options)

    return open_report


def names(page):
    return page.locator(".cases tbody th div:first-child").all_inner_texts()


def test_verdict_ranking_and_charts_come_first_and_need_no_network(project, server, show):
    server.script = lambda asked: "yes" if asked.body["model"] == "gpt-4o" else "no"
    project.prompt(cases=[{"input": {"x": i}, "expected": "yes"} for i in range(8)])
    for _ in range(2):
        project("run", "prompts=p", "model=openai/gpt-4o-mini,openai/gpt-4o")
    page = show()
    assert page.locator("main section").first.inner_text().startswith("FAIL")
    headings = page.locator("h2").all_inner_texts()
    assert headings[:4] == ["Ranking", "Quality against cost", "History", "Cases"]
    assert page.locator(".ranking th .badge").all_inner_texts() == ["best", "worse"]
    assert page.locator(".track .span").count() == 2
    cost = page.locator(".chart").first
    dear, cheap = (cost.locator(f".series-{i} circle").bounding_box() for i in range(2))
    assert dear["x"] > cheap["x"]
    assert dear["y"] < cheap["y"]
    assert page.locator(".chart").last.locator("circle").count() == 4
    assert page.requested == [page.url]


def test_the_grid_filters_and_searches(project, show):
    tagged = case(5, "+++", tags=["odd"], outputs=["yes", "yes", "A Needle"])
    record(project, ["+++", "xxx", "+x!", "++x", tagged])
    page = show()
    for button, expected in {"Failed 1": ["case 2"], "Errors 1": ["case 3"]}.items():
        page.get_by_role("button", name=button).click()
        assert names(page) == expected
    page.get_by_role("button", name="Flaky 3").click()
    page.get_by_label("Search").fill("needle")
    assert names(page) == ["case 5 odd"]
    page.get_by_label("Search").fill("absent")
    assert page.get_by_role("status").inner_text() == "No case matches."
    page.get_by_label("Search").fill("")
    page.get_by_label("tag", exact=True).select_option("odd")
    assert names(page) == ["case 5 odd"]


def test_the_keyboard_opens_every_try(project, server, show):
    server.script = lambda asked: json.dumps({"reasoning": "Plainly put.", "passed": True})
    wordy = case(2, "", expected="a red cat", outputs=["a big cat\n", "a red cat"])
    metrics = ["exact_match", {"judge": "Clear?"}]
    record(project, ["++", wordy], "judge_model=openai/gpt-4o", metrics=metrics)
    page = show()
    page.get_by_role("button", name="Flaky").focus()
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    dialog = page.get_by_role("dialog", name="case 2")
    assert dialog.locator(".reply").all_text_contents() == ["a big cat\n", "a red cat"]
    assert dialog.locator("pre del").all_text_contents() == ["red"]
    assert dialog.locator("pre ins").all_text_contents() == ["big", "↵\n"]
    assert "SAY q2" in dialog.inner_text()
    assert "Plainly put." in dialog.inner_text()
    page.keyboard.press("Escape")
    dialog.wait_for(state="hidden")
    assert page.locator(":focus").get_attribute("aria-label").startswith("case 2")


def test_text_stays_text(project, show):
    awkward = {"name": MARKUP, "tags": [MARKUP], "input": {"x": MARKUP, "n": 2**60 + 1}}
    record(project, [case(1, "+", **awkward)])
    record(project, [case(1, "x", **awkward, outputs=[MARKUP])])
    literal = MARKUP.replace("\x1b\u202e", r"\x1b\u202e")
    page = show()
    page.locator(".cell").click()
    assert page.locator(".reply").text_content() == literal
    assert str(2**60 + 1) in page.get_by_role("dialog").text_content()
    comparison = show(command="compare")
    assert literal in comparison.locator(".change").inner_text()
    for each in (page, comparison):
        assert each.locator("img").count() == 0
        assert each.title().endswith("llmeval")


def test_dark_and_narrow(project, show):
    record(project, [case(1, "x+", name="long" * 40)], "temperature=0,0.5,1")
    page = show(color_scheme="dark", viewport={"width": 360, "height": 700})

    def brightness():
        colour = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    assert brightness() < 50
    page.get_by_role("button", name="Light").click()
    assert brightness() > 200
    assert page.locator("html").evaluate("page => page.scrollWidth") == 360
    page.locator(".cell").first.click()
    assert page.get_by_role("dialog").evaluate("box => box.scrollWidth <= box.clientWidth")


def test_ten_thousand_tries_are_drawn_a_page_at_a_time(project, show):
    rows = [case(i, "+++++" if i < 2000 else "xxxxx") for i in range(1, 2001)]
    project.write("cases.jsonl", rows)
    record(project, ["+++++"], "dataset=cases.jsonl", metrics=["exact_match"])
    page = show()
    assert page.locator("*").count() < 1000
    page.get_by_role("button", name="Next").click()
    assert names(page)[0] == "case 51"
    page.get_by_role("button", name="Failed 1").click()
    assert names(page) == ["case 2000"]
