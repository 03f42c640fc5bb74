"""The review page, served by the real command: in Chromium, and to requests that it must refuse."""

import base64
import json
import os
import stat
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.helpers.browser import visit  # noqa: F401
from tests.helpers.project import until
from tests.helpers.reviews import agreement, hand_in, rate, recorded, sheet
from tests.helpers.standin import error
from tests.helpers.viewing import request, start  # noqa: F401

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def serve(start):  # noqa: F811
    """Starts `llmeval review`, and gives its link."""
    return lambda *options, **keys: start("review", "--reviewer", "ann", *options, **keys)


def send(link, action="view", headers=None, **body):
    if action == "save":
        body = {"scale": "1 to 5", "latest": 0} | body
    return request(link, f"/api/review/{action}", {"run": 1} | body, headers)


def view(link, action="view", **body):
    return json.loads(send(link, action, **body)[1])


def test_reviewing_by_keyboard_and_correcting(project, serve, visit):  # noqa: F811
    markup = "<img src=x onerror=alert(1)></script>"
    recorded(project, [1, 5], [f"{markup} one", f"{markup} two"])
    link = serve()
    page = visit(link)
    expect(page.locator("#reply")).to_contain_text(markup)
    assert urlsplit(link).fragment not in page.url and page.context.cookies() == []
    page.keyboard.type("4cjust a 5\n")
    expect(page.locator("#count")).to_have_text("1 of 2 reviewed")
    assert [(r["score"], r["comment"]) for r in sheet(project)] == [("4", "just a 5")]
    page.reload()
    page.get_by_role("button", name="2", exact=True).click()
    page.keyboard.press("Enter")
    expect(page.get_by_text("Every reply is reviewed")).to_be_visible()
    page.get_by_role("button", name="Reviewed 2").click()
    page.get_by_role("button", name="1", exact=True).click()
    page.get_by_role("button", name="Save correction").click()
    expect(page.locator(".given")).to_have_count(2)
    assert [row["score"] for row in sheet(project)] == ["4", "1"]
    assert [row["score"] for row in sheet(project, "--history")] == ["4", "2", "1"]
    assert all(url.startswith(link.partition("#")[0]) for url in page.requested)


@pytest.mark.parametrize(
    ("scale", "keys", "score"), [("pass/fail", "f", "fail"), ("0-100", "85", "85")]
)
def test_other_scales(project, serve, visit, scale, keys, score):  # noqa: F811
    recorded(project, [1, 5])
    page = visit(serve("--scale", scale))
    expect(page.locator("#save")).to_be_disabled()
    page.keyboard.type(keys + "\n")
    expect(page.locator("#count")).to_have_text("1 of 2 reviewed")
    assert [row["score"] for row in sheet(project)] == [score]


def test_a_suggestion_is_marked_and_counts_apart_once_accepted(history, serve, visit):  # noqa: F811
    page = visit(serve())
    page.get_by_role("button", name="Suggest a review").click()
    expect(page.locator(".suggestion")).to_contain_text("Suggested by a model")
    expect(page.locator(".suggestion .given")).to_have_count(4)
    assert len(sheet(history)) == 16
    page.wait_for_timeout(500)
    page.keyboard.press("a")
    expect(page.locator("#count")).to_have_text("17 of 20 reviewed")
    page.keyboard.press("s")
    expect(page.locator(".suggestion")).to_be_visible()
    page.keyboard.type("5\n")
    expect(page.locator("#count")).to_have_text("18 of 20 reviewed")
    assert [row["origin"] for row in sheet(history)[16:]] == ["accepted", "corrected"]
    found = agreement(history)
    assert (found["accepted"], found["metrics"][0]["n"]) == (1, 17)


def test_only_the_page_itself_can_read_or_write(project, serve):
    recorded(project, [1], ["private words"])
    link = serve()
    key, port = view(link)["item"]["key"], urlsplit(link).port
    assert urlsplit(link).hostname == "127.0.0.1"
    for headers in (
        {"Authorization": ""},
        {"Authorization": "Bearer é"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Host": f"example.test:{port}"},
    ):
        for path in ("view", "save", "suggest"):
            response, text = send(link, path, headers, key=key, score="1")
            assert response.status == 403 and "private" not in text
    assert send(link, "save", key=key, score="9")[0].status == 400
    assert send(link, "save", key="other", score="1")[0].status == 400
    assert send(link, start="x")[0].status == 400
    assert sheet(project) == []
    response, text = request(link, "/", None, {"Authorization": ""}, "GET")
    assert "default-src 'none'" in text and "private" not in text
    assert urlsplit(link).fragment not in text
    assert response.headers["Content-Security-Policy"] == "frame-ancestors 'none'"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script for a browser")
def test_the_browser_is_given_a_private_file_and_not_the_token(project, serve, visit):  # noqa: F811
    recorded(project, [1])
    opener = project.write("opener", '#!/bin/sh\necho "$@" > given.tmp; mv given.tmp given\n')
    opener.chmod(0o700)
    os.environ["BROWSER"] = str(opener)
    link, given = serve(browser="--browser"), project.root / "given"
    until(given.exists)
    door = given.read_text().strip()
    assert urlsplit(link).fragment not in door
    assert stat.S_IMODE(Path(urlsplit(door).path).parent.stat().st_mode) == 0o700
    expect(visit(door).locator("#count")).to_have_text("0 of 1 reviewed")


def test_a_blind_page_is_sent_no_models_name(project, server, serve):
    project.settings(judge_model="openai/gpt-4o")
    project.prompt(cases=[{"input": {"x": x}, "expected": "a"} for x in "ab"])
    project("run", "model=openai/gpt-4o,openai/gpt-4o-mini")
    link = serve()
    first, second = (row["key"] for row in view(link)["list"])

    def suggested(key):
        send(link, "suggest", key=key)
        until(lambda: not view(link, key=key)["drafting"])
        return send(link, key=key)[1]

    sent = [suggested(first), send(link, "save", key=first, score="1")[1]]
    server.script = lambda asked: error(400, "gpt-4o is away")
    sent += [suggested(second), send(link, reviewed=True)[1]]
    assert "too thin" in sent[0] and "No suggestion" in sent[2] and "gpt" not in "".join(sent)
    assert len(view(serve("--no-blind"))["item"]["authors"]) == 2


def test_replies_that_judges_disagree_on_come_first(project, server, serve):
    def vote(asked):
        passed = "moot" not in asked.prompt or asked.body["model"] == "gpt-4o"
        return asked.schema and json.dumps({"reasoning": "so", "passed": passed})

    server.script = vote
    panel = {"judge": {"rubric": "Good?", "models": ["openai/gpt-4o", "openai/gpt-4o-mini"]}}
    project.prompt(metrics=[panel], cases=[{"input": {"x": x}} for x in [*"abcd", "moot", *"efg"]])
    project("run")
    first, second, *_ = view(serve())["list"]
    assert (first["start"], first["mark"], second["mark"]) == ("moot", "scores differ", None)


def test_an_old_sheet_does_not_undo_a_correction(project, serve):
    recorded(project, [1])
    rate(project, [2])
    [row], link = sheet(project), serve()
    key = row["reply_id"]
    saved = view(link, "save", key=key, score="3", latest=view(link, key=key)["item"]["latest"])
    assert "1 row corrected since" in rate(project, [2]).out
    exported = sheet(project)
    view(link, "save", key=key, score="4", latest=saved["item"]["latest"])
    assert "1 row corrected since" in hand_in(project, exported).out
    assert [row["score"] for row in sheet(project)] == ["4"]


def test_images_are_shown_and_tell_prompts_apart(project, serve, visit):  # noqa: F811
    message = {"role": "user", "content": "SAY red", "images": ["a.png"]}
    project.prompt(None, cases=[{"expected": "red"}], messages=[message])
    dot = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="  # noqa: E501
    project.write("a.png", b"an earlier picture")
    project("run")
    hand_in(project, [{"case": 1, "reviewer": "ann", "score": 1}])
    project.write("a.png", base64.b64decode(dot))
    project("run")
    assert (len(sheet(project)), len(sheet(project, "--pending"))) == (1, 1)
    earlier, link = serve("--run", "1"), serve()
    assert view(earlier, reviewed=True)["item"]["images"] == [{"file": "a.png", "url": None}]
    expect(visit(link).get_by_alt_text("a.png")).to_have_js_property("naturalWidth", 1)
