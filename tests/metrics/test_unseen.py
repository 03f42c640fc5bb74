"""Nothing passes for lack of a reply, and a judge sees what the model saw."""

import pytest
from msgspec import UNSET

from tests.helpers.project import score

NO_PASSWORD = {"not": {"contains": "password"}}
JUDGE = "judge_model=openai/gpt-4o"


@pytest.mark.parametrize("reply", ["", " \n", "\u200b"])
@pytest.mark.parametrize(
    "metric",
    [
        NO_PASSWORD,
        {"max_length": 5},
        {"regex": r"^\D*$"},
        {"not": {"regex": "^$"}},
        {"tool_calls": []},
        {"code": "result = 'x' not in actual"},
    ],
)
def test_an_empty_reply_fails(metric, reply):
    assert score(metric, reply).status == "fail"


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        (NO_PASSWORD, ""),
        ({"exact_match": ""}, UNSET),
        ({"one_of": ["", "none"]}, UNSET),
        ({"regex": r"^\s*$"}, UNSET),
        ({"max_length": 0}, UNSET),
    ],
)
def test_empty_text_may_be_expected(metric, expected):
    assert score(metric, "", expected).status == "pass"


def test_a_bare_value_for_an_empty_reply_stays_ungraded():
    found = score(lambda sample: len(sample.response), "")
    assert (found.status, found.value) == ("ungraded", 0)


def test_no_judge_is_asked_about_an_empty_reply(project, server):
    server.script = lambda asked: ""
    judges = [{"judge": "Kind?"}, {"not": {"judge": "Rude?"}}, {"judge": {"scale": "1-5"}}]
    project.prompt(metrics=[*judges, {"code": "result = actual[0] == 'a'"}])
    assert project("run", JUDGE).code == 1
    scores = project.rows()[0]["scores"]
    assert [s["status"] for s in scores] == ["fail", "fail", "ungraded", "fail"]
    assert (scores[2]["value"], len(server.requests)) == (1, 1)


def test_a_skipped_check_neither_gates_nor_excuses_an_empty_reply(project, server):
    server.script = lambda asked: ""
    project.prompt(metrics=[NO_PASSWORD, {"exact_match": "", "skip": True}])
    assert project("run").code == 1
    cases = [{"input": {"x": 1}}, {"input": {"x": 2}, "metrics": [{"exact_match": ""}]}]
    project.prompt(metrics=[NO_PASSWORD | {"skip": True}], cases=cases)
    assert project("run").code == 0


def with_image(project, metrics):
    project.write("cat.png", b"\x89PNG a cat")
    messages = [{"role": "user", "content": "SAY <<x>>", "images": ["cat.png"]}]
    project.prompt(None, metrics, messages=messages)


def images_sent(server):
    contents = [asked.turns[-1]["content"] for asked in server.requests]
    return [[p["image_url"] for p in content if "image_url" in p] for content in contents]


def test_a_judge_gets_the_prompts_image_each_time_it_is_asked(project, server):
    answers = iter(["hi", "no verdict", None])
    server.script = lambda asked: next(answers)
    with_image(project, [{"judge": "Is it what the picture shows?"}])
    assert project("run", JUDGE).code == 0
    subject, *judged = images_sent(server)
    assert (len(subject), judged) == (1, [subject, subject])


def test_the_judge_of_a_comparison_gets_the_image(project, server):
    with_image(project, [{"max_length": 50}])
    server.script = lambda asked: None if asked.schema else asked.body["model"]
    project("run", "model=openai/gpt-4o-mini,openai/gpt-4.1")
    blind = project("compare", "1:1", "1:2", "--judge", "--judge-model", "openai/gpt-3.5-turbo")
    assert (blind.code, "cannot see" in blind.text) == (2, True)
    project("compare", "1:1", "1:2", "--judge", "--judge-model", "openai/gpt-4o")
    assert [len(images) for images in images_sent(server)] == [1, 1, 1, 1]


def test_a_judges_criteria_and_scale_may_name_variables(project, server):
    scale = {"min": 0, "max": 1, "description": "1 if it is <<expected>>"}
    project.prompt(
        metrics=[{"judge": {"criteria": {"a": "Says <<x>>"}, "scale": scale, "pass_at": 1}}]
    )
    assert project("run", JUDGE).code == 0
    sent = server.requests[-1].prompt
    assert ("Says hi" in sent, "1 if it is hi" in sent) == (True, True)


@pytest.mark.parametrize("judge", [{"judge": "Right?"}, {"not": {"judge": "Wrong?"}}])
def test_a_judge_without_vision_is_refused_before_any_call(project, server, judge):
    with_image(project, [judge])
    ran = project("run", "judge_model=openai/gpt-3.5-turbo")
    assert (ran.code, "cannot see" in ran.text, len(server.requests)) == (2, True, 0)


TRANSCRIPT = [{"role": "user", "content": "4 + 5"}, {"role": "assistant", "content": "9"}]


def test_the_answer_that_ends_a_history_is_the_expectation(project, server):
    project.write("train.jsonl", [{"messages": TRANSCRIPT, "source": "web"}])
    project.prompt(None, cases=[], messages=[{"role": "system", "content": "Add."}])
    assert project("run", "dataset=train.jsonl", "columns.history=messages").code == 0
    assert [turn["role"] for turn in server.requests[0].turns] == ["system", "user"]
    assert project("rescore").code == 0


def test_calls_that_end_a_history_are_the_expectation(project, server):
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a":4}'}}
    server.script = lambda asked: {"content": None, "tool_calls": [call]}
    cases = [{"history": [TRANSCRIPT[0], {"role": "assistant", "tool_calls": [call]}]}]
    project.prompt(None, ["tool_calls"], cases, messages=[{"role": "system", "content": "Add."}])
    assert (project("run").code, len(server.requests[0].turns)) == (0, 2)


@pytest.mark.parametrize(("role", "more"), [("user", {}), ("system", {"turns": ["SAY hi"]})])
def test_a_history_that_a_question_follows_is_context(project, server, role, more):
    case = {"history": TRANSCRIPT, "expected": "hi"} | more
    project.prompt(None, cases=[case], messages=[{"role": role, "content": "SAY hi"}])
    assert project("run").code == 0
    assert TRANSCRIPT[1] in server.requests[0].turns
