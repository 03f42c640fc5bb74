"""`of`, `with`, and `json` with a subset or a tolerance."""

import pytest

import llmeval
from llmeval import Reply
from tests.helpers.scoring import OPEN, scored

DATA = {
    "answer": "Oslo",
    "notes": "Perhaps Bergen",
    "total": 10.05,
    "items": [{"name": "tea"}],
    "none": [],
    "blank": "",
    "null": None,
    "zero": 0,
    "inner": '{"a": 1}',
    "calls": [{"name": "book", "arguments": {"day": 1}}],
}
CART = Reply("Done.", state={"cart": [{"name": "tea", "price": 3}], "coupons": []})


@pytest.mark.parametrize(
    ("metric", "status"),
    [
        ({"exact_match": "Oslo", "of": "answer"}, "pass"),
        ({"contains": "Bergen", "of": "answer"}, "fail"),
        ({"contains": {"value": "Bergen", "of": "answer"}}, "fail"),
        ({"not": {"contains": "Bergen", "of": "answer"}}, "pass"),
        ({"not": {"contains": "Oslo"}, "of": "answer"}, "fail"),
        ({"not": {"contains": "tea"}, "of": "none"}, "pass"),
        ({"number": 0, "of": "zero"}, "pass"),
        ({"number": 1, "of": "length(items)"}, "pass"),
        ({"json": {"value": ["tea"]}, "of": "items[*].name"}, "pass"),
        ({"json": {"value": "Oslo"}, "of": "answer"}, "pass"),
        ({"json": {"schema": {"enum": ["Oslo"]}}, "of": "answer"}, "pass"),
        ({"json": "valid", "of": "answer"}, "fail"),
        ({"json": {"value": {"a": 1}}, "of": "inner"}, "pass"),
        ({"exact_match": "", "of": "blank"}, "pass"),
        ({"tool_calls": ["book"], "of": "calls"}, "pass"),
        ({"tool_calls": [], "of": "calls"}, "fail"),
        ({"code": "result = actual == 'tea'", "of": "items[0].name"}, "pass"),
        ({"python": lambda sample: sample.data == [{"name": "tea"}], "of": "items"}, "pass"),
        ({"contains": "x", "of": "nonesuch(answer)"}, "error"),
    ],
)
def test_a_part_of_the_reply(metric, status):
    assert scored(metric, DATA).status == status


@pytest.mark.parametrize(
    ("reply", "path"),
    [
        *((DATA, path) for path in ("answr", "null", "blank", "items[3]", "length(answr)")),
        *((DATA, path) for path in ("items[*].nmae", "[a, b]", "{x: a}", "items[?a]", "*.nmae")),
        ("Not JSON.", "answer"),
        (CART, "$state.crat"),
        (CART, "$state.cart[*].nmae"),
    ],
)
def test_a_path_that_finds_nothing_never_passes(reply, path):
    banned = {"contains": "secret"}
    for metric in {"max_length": 99}, {"not": banned}, {"not": {"not": {"max_length": 99}}}:
        score = scored(metric | {"of": path}, reply)
        assert (score.status, path in score.reason) == ("fail", True)
    assert scored({"not": banned | {"of": path}}, reply).status == "fail"


def test_the_state():
    assert scored({"contains": "tea", "of": "$state"}, CART).status == "pass"
    assert scored({"number": 3, "of": "sum($state.cart[*].price)"}, CART).status == "pass"
    assert scored({"json": {"value": []}, "of": "$state.coupons"}, CART).status == "pass"
    assert scored({"json": {"value": []}, "of": "$state.coupons[*].code"}, CART).status == "pass"
    assert scored({"max_length": 9, "of": "$state.cart[?name=='tae']"}, CART).status == "fail"
    assert scored({"number": 1, "of": "$state.n"}, Reply(state={"n": 1})).status == "pass"
    assert scored({"number": 1, "of": '"$state"'}, {"$state": 1}).status == "pass"
    for metric in {"contains": "tea"}, {"not": {"contains": "tea"}}:
        score = scored(metric | {"of": "$state"}, "tea")
        assert (score.status, "reported no state" in score.reason) == ("error", True)


def test_a_ban_on_a_part_holds_for_every_reply():
    (result,) = llmeval.run_experiment(
        models=lambda call: {"answer": call.messages[-1]["content"]},
        prompts=OPEN,
        dataset=[{"input": {}, "turns": ["secret", "fine"]}],
        metrics=[{"not": {"contains": "secret"}, "of": "answer"}],
        n_tries=1,
    )
    assert result.scores["not_contains"].reason == 'reply 1: answer: contains "secret"'


def test_a_judge_sees_only_the_part(project, server):
    judge = {"judge": {"rubric": "Is it right?", "model": "openai/gpt-4o"}}
    reply = Reply(DATA, steps=[llmeval.Step("tool", "search")])
    assert scored(judge | {"of": "answer"}, reply).status == "pass"
    (asked,) = server.requests
    assert ["Oslo" in asked.prompt, "search" in asked.prompt] == [True, True]
    assert "Bergen" not in asked.prompt
    assert scored({"not": judge, "of": "answr"}, reply).status == "fail"
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ({"contains": "a", "of": "$.answer"}, "JMESPath"),
        ({"contains": "a", "of": "final-answer"}, "double quotes"),
        ({"contains": "a", "of": ""}, "not empty"),
        ({"contains": "a", "of": None}, "is empty"),
        ({"max_cost": 1, "of": "a"}, 'takes no "of"'),
        ({"json": {"check": "subset", "value": {}}}, "empty subset"),
        ({"json": "subset"}, 'no "expected"'),
        ({"json": {"tolerance": "some", "value": [1]}}, "tolerance"),
        ({"python": lambda sample: True, "with": {"tool": 1}}, "unexpected keyword argument"),
        ({"python": lambda sample, tool: True}, "missing a required argument: 'tool'"),
        ({"python": lambda sample, x: True, "with": {"x": "<<y>>"}}, "lacks <<y>>"),
        ({"python": lambda sample, x: True, "with": {"x": object()}}, "only text and data"),
        ({"code": "pass", "with": {"result": True}}, "Choose another"),
        ({"contains": "a", "with": {"x": 1}}, 'unknown key "with"'),
    ],
)
def test_bad_options_are_refused_before_the_run(metric, message):
    with pytest.raises(llmeval.ConfigError, match=message):
        scored(metric, "a")


@pytest.mark.parametrize(
    ("options", "passing", "failing"),
    [
        (
            {"check": "subset", "value": {"a": {"b": [{"c": 1}]}}},
            [{"a": {"b": [{"c": 1, "d": 2}], "e": 3}, "f": 4}],
            [{"a": {"b": []}}, {"a": {"b": [{"c": 1}, {"c": 2}]}}, {"a": {}}, [], {"a": 1}],
        ),
        ({"check": "subset", "value": {"a": None}}, [{"a": None}], [{"b": None}]),
        ({"tolerance": "1%", "value": [-100, 0]}, [[-101, 0], [-99.0, 0]], [[-102, 0], [-100, 1]]),
        (
            {"tolerance": 0.1, "value": {"n": 1}},
            [{"n": 1.1}, {"n": 0.9}],
            [{"n": 1.11}, {"n": True}, {"n": "1"}, {"n": 1, "m": 1}, '{"n": 1e999}'],
        ),
    ],
)
def test_subsets_and_tolerances(options, passing, failing):
    statuses = [scored({"json": options}, reply).status for reply in [*passing, *failing]]
    assert statuses == ["pass"] * len(passing) + ["fail"] * len(failing)


def test_keywords_for_python(project):
    project.write("helper.py", "LIMIT = 1")
    code = """
    def has(sample, words, least=0):
        import helper
        words.append("changed")
        return words == [sample.input["x"], 1.5, "changed"] and least == helper.LIMIT

    async def is_set(sample, **options):
        return options == {"on": True}
    """
    project.write("m.py", code)
    prompt = """
    prompt: SAY <<x>>
    tests:
      metrics:
        - {python: m.py:has, with: {words: [<<x>>, 1.50], least: 1}}
        - {python: m.py:is_set, with: {"on": True}}
        - {not: {python: m.py:is_set}, with: {"on": false}}
        - {code: result = actual == word, with: {word: <<x>>}}
      references: [{input: {x: hi}}, {input: {x: ho}}]
    """
    project.write("prompts/p.yaml", prompt)
    outcome = project("run", "n_tries=2", "rule=all")
    assert outcome.code == 0, outcome.text
