"""Nothing passes for lack of a reply, and a judge sees what the model saw."""

import pytest
from msgspec import UNSET
from test_metrics import score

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
