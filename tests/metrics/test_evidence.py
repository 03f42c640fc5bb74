"""Checks on steps and documents, where the subject reports too little or the check is misspelt."""

import pytest

import llmeval
from llmeval import Reply, Step, ToolCall
from tests.helpers.agents import tool
from tests.helpers.scoring import scored
from tests.helpers.service import Service, define

PAY_5 = [{"name": "pay", "arguments": {"sum": 5}}]


def statuses(calls, reply, **options):
    check = {"tool_calls": {"value": calls} | options}
    return scored(check, reply).status, scored({"not": check}, reply).status


def test_malformed_arguments_do_not_hide_a_call():
    reply = Reply("Hi.", tool_calls=[ToolCall("pay", '{"sum": 5')])
    assert statuses(["pay"], reply) == ("pass", "fail")
    assert statuses(PAY_5, reply) == ("fail", "error")
    ran = Reply("Hi.", steps=[Step("tool", "pay", arguments="5", result="paid")])
    assert statuses(PAY_5, ran) == ("error", "error")


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Hi.", steps=[Step("tool", "pay")]),
        Reply("Hi.", tool_calls=[ToolCall("pay")]),
        Reply("Hi.", steps=[{"role": "assistant", "tool_calls": [{"function": {"name": "pay"}}]}]),
    ],
)
def test_without_arguments_only_names_can_be_checked(reply):
    assert statuses(PAY_5, reply) == ("error", "error")
    assert statuses(["pay"], reply) == ("pass", "fail")
    assert statuses([{"name": "other", "arguments": {}}], reply) == ("fail", "pass")
    assert statuses(["pay"], reply, ignore_failed="^Error") == ("error", "error")


def test_a_call_that_is_known_settles_the_check():
    steps = [Step("tool", "pay"), Step("tool", "pay", arguments={"sum": 5})]
    assert statuses(PAY_5, Reply("Hi.", steps=steps), other_calls=True) == ("pass", "fail")


def bookings(project, only, **keys):
    cases = [
        {"name": name, "input": {"x": name}, "expected": [name]} for name in ("book_seat", "cancel")
    ]
    project.prompt(metrics=[{"tool_calls": {"only": only}}], cases=cases, **keys)


@pytest.mark.parametrize("only", ["bok_*", ["book_*", "cancle"]])
def test_a_pattern_that_matches_nothing_is_refused(project, server, only):
    bookings(project, only)
    ran = project("run")
    assert (ran.code, "matches no call" in ran.text, len(server.requests)) == (2, True, 0)


def test_a_pattern_may_match_a_declared_tool_or_a_case_that_is_not_run(project):
    bookings(project, ["book_*", "cancel", "delete_*"], tools=[tool("delete_user")])
    assert project("run", "cases=cancel").code == 1


def test_a_pattern_may_match_a_case_that_is_left_out_as_an_example(project):
    example = [{"role": "user", "content": "SAY cancel"}, {"role": "assistant", "content": "Done."}]
    bookings(project, ["book_*", "cancel"], messages=example, exclude_examples=True)
    ran = project("run")
    assert (ran.code, "0 of 1 case passed" in ran.text) == (1, True)


def test_a_ban_must_match_one_of_a_models_tools(project):
    for only, code in ("delet_*", 2), ("delete_*", 0):
        ban = {"tool_calls": {"only": only, "value": []}}
        project.prompt(metrics=[ban], tools=[tool("delete_user")])
        assert project("run").code == code


RECALL = {"recall": {"value": ["d1"], "pass_at": 1}}
STATE = {"contains": "a", "of": "$state"}


@pytest.mark.parametrize("metric", [RECALL, {"not": RECALL}, {"ndcg": RECALL["recall"]}, STATE])
def test_a_bare_model_is_not_paid_for_what_it_cannot_report(project, server, metric):
    project.prompt(metrics=["exact_match", metric])
    ran = project("run")
    assert (ran.code, "Test your application" in ran.text, len(server.requests)) == (2, True, 0)
    project.prompt(metrics=["exact_match", metric | {"skip": True}])
    assert project("run").code == 0


def test_a_bare_model_may_rank_documents_in_its_reply(project):
    project.prompt('SAY {"ids": ["d1"]}', [RECALL | {"of": "ids"}])
    assert project("run").code == 0


@pytest.mark.parametrize(
    ("metric", "key"),
    [
        (RECALL, "context"),
        ({"judge": "faithfulness"}, "context"),
        ({"max_steps": 3}, "steps"),
        (STATE, "state"),
    ],
)
def test_an_endpoint_needs_a_path_for_what_is_checked(project, metric, key):
    with Service() as service:
        define(project, {"url": service.url, "reply": "answer"}, judge_model="openai/gpt-4o")
        project.prompt(metrics=[metric])
        ran = project("run")
    assert (ran.code, f'has no "{key}"' in ran.text, service.heard) == (2, True, [])


@pytest.mark.parametrize("row", [{"q": "Why?"}, {"input": {"q": "Why?"}}])
def test_a_log_of_searches_needs_no_output(project, row):
    project.write("d.jsonl", [row | {"context": [found]} for found in ("d1", "d2")])
    project.prompt(None, [RECALL], [], dataset="d.jsonl", model="recorded")
    project("run")
    assert [row["status"] for row in project.rows()] == ["pass", "fail"]
    project.prompt(None, [RECALL, {"max_length": 9}], [], dataset="d.jsonl", model="recorded")
    assert 'has no "output"' in project("run").text


@pytest.mark.parametrize("talk", [{"tests": {"user": {"goal": "Go."}}}, {"turns": ["A", "B"]}])
@pytest.mark.parametrize(
    ("body", "is_refused"),
    [
        ({"q": "<<x>>"}, True),
        ({"q": "<<last_message>>"}, True),
        ({"q": "<<x>>", "id": "<<session>>"}, True),
        ({"q": "<<last_message>>", "id": "<<session>>"}, False),
        ({"q": "<<messages>>"}, False),
    ],
)
def test_an_endpoint_must_be_able_to_follow_a_conversation(project, talk, body, is_refused):
    with Service() as service:
        define(project, {"url": service.url, "body": body}, judge_model="openai/gpt-4o")
        case = {"input": {"x": "hi"}, "turns": talk.get("turns", [])}
        project.prompt(metrics=[{"contains": "hi"}], cases=[case], tests=talk.get("tests", {}))
        ran = project("run")
    assert (ran.code, not service.heard) == (2 if is_refused else 0, is_refused), ran.text


def test_an_application_may_have_tools_that_are_declared_nowhere(project):
    ban = {"tool_calls": {"only": "delete_*", "value": []}}
    assert scored(ban, Reply("Hi.", steps=[])).status == "pass"


@pytest.mark.parametrize("names", [["delete_*"], "delete, refund"])
def test_a_ban_takes_whole_names(project, names):
    project.prompt(metrics=[{"not": {"tool_calls": names}}])
    assert "a list of whole names" in project("run").text


def test_a_further_key_at_any_depth_does_not_escape_a_ban():
    reply = Reply("Hi.", steps=[Step("tool", "pay", arguments={"order": {"id": 1, "note": "x"}})])
    for number, status in (1, "fail"), (2, "pass"):
        ban = {"not": {"tool_calls": [{"name": "pay", "arguments": {"order": {"id": number}}}]}}
        assert scored(ban, reply).status == status


PAY = {"name": "pay", "arguments": {}}


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"toolCalls": [PAY]}, "inconclusive"),
        ({"additional_kwargs": {"tool_calls": [PAY]}}, "inconclusive"),
        ({"tool_calls": [{"name": "look"}], "invalid_tool_calls": [PAY]}, "inconclusive"),
        ({"parts": [{"type": "tool_call"} | PAY]}, "inconclusive"),
        ({"content": [{"toolUse": PAY}]}, "inconclusive"),
        ({"tool_calls": [PAY], "additional_kwargs": {"tool_calls": [PAY]}}, "fail"),
        ({"invalid_tool_calls": [], "metadata": {"tool_calls": 0, "tags": ["a"]}}, "pass"),
    ],
)
def test_calls_in_another_format_are_not_taken_for_none(project, fields, verdict):
    reply = Reply("Hi.", steps=[{"role": "assistant", "content": "Hi."} | fields])
    ban = {"not": {"tool_calls": "pay"}}
    results = llmeval.run_experiment(
        models=lambda call: reply, prompts="Q", dataset=[{}], metrics=[ban], n_tries=1
    )
    assert results.verdict == verdict


def test_a_judge_gets_no_secret_from_steps_documents_or_state(project, server):
    token = "tok-9f8e7d6c5b4a3210"
    project.write(".env", f"BOT_TOKEN={token}")
    step = {"kind": "tool", "name": "search", "arguments": {"key": token}, "result": token}
    paths = {"reply": "text", "steps": "steps", "context": "found", "state": "found[0]"}
    with Service() as service:
        found = [{"id": 1, "text": f"got with {token}"}]
        service.answer = lambda heard: {"text": "hi", "steps": [step], "found": found}
        define(project, {"url": service.url} | paths, judge_model="openai/gpt-4o")
        rubrics = "Is it good?", "faithfulness", "context_relevance", "goal_reached"
        project.prompt(metrics=[{"judge": r} for r in rubrics], vars={"goal": "Hear hi."})
        assert project("run").code == 0
    seen = [(token in asked.prompt, "[secret]" in asked.prompt) for asked in server.requests]
    assert seen == [(False, True)] * 4


def test_a_token_that_is_not_set_is_named(project):
    define(project, {"command": ["true", "${oc.env:NO_SUCH_TOKEN}"]})
    project.prompt()
    assert "NO_SUCH_TOKEN is not set. Set it in the environment" in project("run").text
