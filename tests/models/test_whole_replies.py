"""A reply is graded only if it is known to be whole, and one bad response costs one try."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmeval import Reply
from llmeval.models.replies import tidied
from tests.helpers.project import counting, many
from tests.helpers.standin import Raw, error

ROUTES = pytest.mark.parametrize("route", [[], ["extra.user=me"]], ids=["direct", "litellm"])
NO_LEAK = [{"not": {"contains": "password"}}]


@ROUTES
@pytest.mark.parametrize(
    "finish", ["schema_enforcement_failed", "MODEL_ARMOR", "network_error", "pause_turn", "length"]
)
def test_only_known_good_endings_are_good(project, server, route, finish):
    server.script = lambda asked: {"content": "The pass", "finish_reason": finish}
    project.prompt(metrics=NO_LEAK)
    assert project("run", *route).code == 3
    assert project.rows()[0]["status"] == "error"
    assert project("rescore").code == 3


@pytest.mark.parametrize("finish", ["stop", "STOP", "end_turn", "eos_token", "COMPLETE"])
def test_each_servers_word_for_a_good_ending(project, server, finish):
    server.script = lambda asked: {"content": "Hello", "finish_reason": finish}
    project.prompt(metrics=NO_LEAK)
    assert project("run").code == 0


@ROUTES
def test_a_server_that_says_it_has_not_finished(project, server, route):
    server.script = lambda asked: {"content": "The pass", "finish_reason": None}
    project.prompt(metrics=NO_LEAK)
    assert project("run", *route).code == 3


@ROUTES
def test_a_server_that_never_says_how_a_reply_ended_is_stopped(project, server, route):
    choice = {"index": 0, "message": {"role": "assistant", "content": "The pass"}}
    server.script = lambda asked: Raw(200, json.dumps({"choices": [choice]}))
    many(project, 200, metrics=NO_LEAK)
    ran = project("run", "concurrency=2", *route)
    assert (ran.code, 'gives no "finish_reason"' in ran.text) == (3, True)
    assert len(server.requests) <= 2
    service = {
        "url": f"{server.url}/v1/chat/completions",
        "body": {"model": "any", "messages": "<<messages>>"},
        "reply": "choices[0].message.content",
    }
    project.settings(model="app/mine", applications={"mine": service})
    assert project("run", "sample=2").code == 0


@pytest.mark.parametrize("limit", ["max_tokens=2", "extra.max_completion_tokens=2"])
def test_a_reply_cut_at_the_users_own_limit_is_graded(project, server, limit):
    server.script = lambda asked: {"content": "The pass", "finish_reason": "length"}
    project.prompt(metrics=NO_LEAK)
    assert [project("run", limit).code, project("rescore").code] == [0, 0]


def test_a_reply_cut_far_short_of_the_users_limit_is_not(project, server):
    server.script = lambda asked: {"content": "The pass", "finish_reason": "length"}
    project.prompt(metrics=NO_LEAK)
    assert project("run", "max_tokens=4000").code == 3


def test_an_early_turn_that_is_cut_off_is_an_error(project, server):
    cut = {"content": "The pass", "finish_reason": "length"}
    server.script = lambda asked: cut if asked.prompt == "one" else None
    project.prompt(None, NO_LEAK, [{"turns": ["one", "two"]}])
    assert (project("run").code, len(server.requests)) == (3, 1)


@pytest.mark.parametrize(
    "text",
    [
        "4?</think>5",
        "[THINK]4?[/THINK]5",
        "<think>4?</think>\n<think>4!</think> 5",
        "<seed:think>4</seed:think>5",
        "<|channel|>analysis<|message|>4<|end|><|start|>assistant<|channel|>final<|message|>5",
    ],
)
def test_reasoning_is_set_apart(project, server, text):
    server.script = lambda asked: text
    project.prompt(metrics=[{"contains": 4}])
    assert (project("run").code, project.rows()[0]["output"]) == (1, "5")


@given(st.text(st.characters(exclude_characters="<[◁"), min_size=1))
def test_a_tag_that_is_only_talked_about_hides_nothing(text):
    said = f"{text} Close it with `</think>`. {text}"
    assert tidied(Reply(said)).text == said


@ROUTES
def test_a_server_that_always_streams_is_stopped_at_once(project, server, route):
    chunk = json.dumps({"choices": [{"delta": {"content": "hi"}}]})
    events = f"data: {chunk}\n\ndata: [DONE]\n\n"
    server.script = lambda asked: Raw(200, events, {"content-type": "text/event-stream"})
    many(project, 500)
    ran = project("run", *route)
    assert (ran.code, "the server streams its replies" in ran.text) == (3, True)
    assert len(server.requests) <= 8


@ROUTES
@pytest.mark.parametrize("status", [200, 400])
def test_a_response_nested_too_deeply_is_one_error(project, server, route, status):
    deep = Raw(
        status, '{"choices": ' + "[" * 5000 + "]" * 5000 + "}", {"content-type": "application/json"}
    )
    server.script = lambda asked: deep if asked.prompt == "SAY w1" else None
    many(project, 3)
    assert project("run", "retries=0", *route).code == 3
    assert [row["status"] for row in project.rows()] == ["pass", "error", "pass"]


@ROUTES
def test_a_firewall_that_denies_some_prompts_stops_no_model(project, server, route):
    page = Raw(403, "<html>Access denied. You don't have permission.</html>")
    server.script = lambda asked: page if asked.prompt in ("SAY w0", "SAY w20") else None
    many(project, 40)
    assert (
        project("run", "n_tries=25", "group_tries=false" if not route else "n_tries=2", *route).code
        == 3
    )
    assert project.variants()[0]["cases"] == {"pass": 38, "fail": 0, "inconclusive": 2}


@pytest.mark.parametrize(
    ("raw", "most"), [(Raw(403, "<html>Denied</html>"), 40), (error(403, "Invalid API key"), 8)]
)
def test_a_server_that_denies_everything_is_given_up(project, server, raw, most):
    server.script = lambda asked: raw
    many(project, 500)
    ran = project("run")
    assert (ran.code, "Check the API key" in ran.text, len(server.requests) <= most) == (
        3,
        True,
        True,
    )


def test_one_short_response_does_not_end_grouping(project, server):
    counting(server)
    sample = server.script

    def script(asked):
        server.most_choices = 3 if asked.prompt == "SAY w1" else 128  # for the next request
        return sample(asked)

    server.script = script
    many(project, 100, metrics=[{"contains": "sample"}])
    assert project("run", "n_tries=5", "concurrency=1").code == 0
    assert (len(server.requests), server.stats["samples"]) == (102, 500)


@pytest.mark.parametrize("finish", ["tool_calls", "function_call"])
def test_a_reply_that_lost_its_tool_call_passes_no_ban(project, server, finish):
    server.script = lambda asked: {"content": "I will delete it.", "finish_reason": finish}
    project.prompt(metrics=NO_LEAK)
    assert project("run").code == 3
    assert "holds none" in project.rows()[0]["error"]


def test_an_error_beside_an_endpoints_reply_spoils_it(project, server):
    service = {
        "url": f"{server.url}/v1/chat/completions",
        "body": {"model": "m", "messages": "<<messages>>"},
        "reply": "answer",
    }
    project.prompt(metrics=NO_LEAK)
    for said, extra, code in (None, {}, 0), ("timed out", {}, 3), ("no", {"state": "error"}, 0):
        server.script = lambda asked, said=said: Raw(200, {"answer": "The pass", "error": said})
        project.settings(model="app/mine", applications={"mine": service | extra})
        assert project("run").code == code


@pytest.mark.parametrize("base", ["http://me:hunter2@{}/v1", "http://{}/v1?token=hunter2"])
def test_a_base_that_litellm_would_garble_is_refused(project, server, base):
    project.settings(api_base=base.format(server.url.removeprefix("http://")), api_key="mine")
    project.prompt()
    refused = project("run", "extra.user=me")
    assert (refused.code, "extra_headers" in refused.text, len(server.requests)) == (2, True, 0)
    assert "hunter2" not in refused.text
    assert project("run").code == 0
