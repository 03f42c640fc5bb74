"""The review page stores no score that nobody gave, and loses none that somebody did."""

import pytest

from llmeval.store import Store
from tests.helpers.project import until
from tests.helpers.reviews import graded, lenient, rate, recorded, sheet
from tests.helpers.standin import error
from tests.helpers.viewing import ask

expect = pytest.importorskip("playwright.sync_api").expect

# A pause between two keys starts another number, and a busy machine could make one.
AT_ONCE = """keys => keys
    .map((key) => new KeyboardEvent("keydown", {key, bubbles: true}))
    .forEach((event) => document.body.dispatchEvent(event))"""


@pytest.fixture
def review(start, visit):
    def open_page(*options, **keys):
        page = visit(start("review", "--reviewer", "ann", *options), **keys)
        page.locator("#count").wait_for()
        return page

    return open_page


def stored(project, *columns):
    return [tuple(row[column] for column in columns) for row in sheet(project)]


def test_a_new_comment_keeps_a_score_on_another_scale(project, review):
    recorded(project, [1])
    rate(project, [1])
    page = review("--scale", "pass/fail")
    page.get_by_role("button", name="Reviewed 1").click()
    page.get_by_label("Comment").fill("reworded")
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("Saved case c0")
    assert stored(project, "score", "scale", "comment") == [("1", "1 to 5", "reworded")]


@pytest.mark.parametrize(
    ("scale", "keys", "score"),
    [("0-10", "10", "10"), ("-2 to 2", "-1", "-1"), ("1-5", "3.5", None), ("0-5", "10", None)],
)
def test_a_number_is_never_taken_for_its_last_digit(project, review, scale, keys, score):
    recorded(project, [1])
    page = review(f"--scale={scale}")
    page.evaluate(AT_ONCE, [*keys, "Enter"])
    expect(page.locator("#status")).to_have_text("Saved case c0" if score else "Not saved yet")
    assert stored(project, "score") == ([(score,)] if score else [])


def test_a_score_is_ones_own_unless_the_suggestion_was_seen(project, review):
    recorded(project, [4] * 4)
    page = review("--metric", "judge")
    page.keyboard.type("4\n")
    expect(page.locator("#count")).to_have_text("1 of 4 reviewed")
    page.keyboard.press("s")
    expect(page.locator(".suggestion")).to_contain_text("Suggested by the metric judge")
    page.wait_for_timeout(500)
    page.get_by_role("button", name="Accept").dblclick(delay=120)
    expect(page.locator("#count")).to_have_text("2 of 4 reviewed")
    page.keyboard.type("aa\n")
    expect(page.locator(".suggestion")).to_have_count(0)
    assert stored(project, "score", "origin") == [("4", "page"), ("4", "accepted")]


def test_a_second_tab_overwrites_nothing_and_a_review_can_be_withdrawn(project, start, visit):
    recorded(project, [1])
    link = start("review", "--reviewer", "ann")
    first, second = visit(link), visit(link)
    second.locator("#reply").wait_for()
    for page, score, status in (first, "2", "Saved case c0"), (second, "5", "Not saved"):
        page.get_by_role("button", name=score, exact=True).click()
        page.locator("#save").click()
        expect(page.locator("#status")).to_have_text(status)
    expect(second.locator(".given .badge")).to_have_text("2")
    assert stored(project, "score") == [("2",)]
    second.get_by_role("button", name="Withdraw").click()
    expect(second.locator("#count")).to_have_text("0 of 1 reviewed")
    assert (sheet(project), len(sheet(project, "--pending"))) == ([], 1)


def test_an_unsaved_review_outlasts_the_server_and_the_status_is_true(project, start, review):
    recorded(project, [1])
    page = review()
    page.keyboard.type("3chalf a thought")
    notes = project.root / ".llmeval" / "unsaved-reviews.json"
    until(lambda: notes.exists() and "half a thought" in notes.read_text())
    start.stop()
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("Not confirmed")
    expect(page.get_by_label("Comment")).to_have_value("half a thought")
    page, held = review(), []
    page.route("**/review/save", lambda route: held.append(route))
    page.keyboard.press("Enter")
    expect(page.locator("#status")).to_have_text("Saving…")
    until(lambda: page.wait_for_timeout(10) or held)
    assert sheet(project) == []
    held[0].continue_()
    expect(page.locator("#status")).to_have_text("Saved case c0")
    assert stored(project, "score", "comment") == [("3", "half a thought")]


def test_on_a_phone_the_next_reply_starts_at_its_top(project, review):
    recorded(project, [1, 2], ["first\n" * 80, "second\n" * 80])
    page = review(viewport={"width": 390, "height": 700})
    page.get_by_role("button", name="3", exact=True).click()
    page.locator("#save").click()
    expect(page.locator("#count")).to_have_text("1 of 2 reviewed")
    expect(page.locator("#prompt")).to_be_in_viewport()


def test_a_slow_judge_shows_progress_and_can_be_cancelled(history, server, review):
    server.latency = 60
    page = review()
    page.keyboard.press("s")
    page.get_by_text("Answers so far: 0").wait_for()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Suggest a review")).to_be_visible()


def test_no_suggestion_is_shown_until_it_is_calibrated(history, server, start):
    busy = error(500, headers={"Retry-After": "50"})
    server.script = lambda asked: busy if "#3;" in graded(asked) else lenient(asked)
    link = start("review", "--reviewer", "ann")
    key = ask(link, "review/view", run=1)["item"]["key"]
    ask(link, "review/suggest", run=1, key=key)
    with Store(history.root) as store:
        until(lambda: store.db.one("SELECT 1 FROM drafts WHERE instr(body, ?)", [f'"key":"{key}"']))
    page = ask(link, "review/view", run=1, key=key)
    assert bool(page["drafting"]) != bool(page["item"]["suggestion"])


def test_a_draft_that_failed_is_not_paid_for_again(history, server, start):
    server.script = lambda asked: "no verdict" if "#3;" in graded(asked) else lenient(asked)
    link = start("review", "--reviewer", "ann")
    calls = []
    for row in ask(link, "review/view", run=1)["list"][:2]:
        ask(link, "review/suggest", run=1, key=row["key"])
        until(lambda: ask(link, "review/view", run=1, key=row["key"])["item"]["suggestion"])  # noqa: B023
        calls.append(len(server.requests))
    assert calls[1] - calls[0] == 1


def test_a_number_begun_during_a_slow_save_keeps_its_first_digit(project, review):
    recorded(project, [1, 2])
    page, held = review("--scale", "0-10"), []
    page.route("**/review/save", lambda route: held.append(route), times=1)
    page.keyboard.type("7\n1")
    until(lambda: page.wait_for_timeout(10) or held)
    held[0].continue_()
    expect(page.locator("#count")).to_have_text("1 of 2 reviewed")
    page.keyboard.type("0\n")
    expect(page.locator("#count")).to_have_text("2 of 2 reviewed")
    assert stored(project, "score") == [("7",), ("10",)]


def test_a_review_typed_after_the_server_stopped_outlasts_its_tab(project, start, review):
    recorded(project, [1])
    first = review()
    start.stop()
    first.keyboard.type("3ctyped too late")
    page = first.context.new_page()
    first.close()
    page.goto(start("review", "--reviewer", "ann"))
    expect(page.get_by_label("Comment")).to_have_value("typed too late")
    expect(page.locator("#status")).to_have_text("Not saved yet")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("1 of 1 reviewed")
    assert stored(project, "score", "comment") == [("3", "typed too late")]
    assert page.evaluate("Object.keys(localStorage)") == []
