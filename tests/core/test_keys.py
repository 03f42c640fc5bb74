"""Every stored hash keeps its value. A failure here would part stored data from its owner."""

from pathlib import Path

import pytest

from llmeval import Case, Reply, Step, ToolCall, Turn
from llmeval.config.settings import finished
from llmeval.core import keys
from llmeval.models import Models
from llmeval.review.exchanges import Exchange

HI = [{"role": "user", "content": "Hi"}]
CASE = Case({"a": 4, "id": "x"}, 9, "n", history=tuple(HI), turns=(Turn("é"),), key="k" * 24 + "-2")
GOLDEN = [
    (keys.batch_key, ("model", [{"role": "user", "content": "Hi"}], 2), "30c7aca46aa1257f0f8cb6f4"),
    (keys.case_key, (CASE, ["id"]), "bf8a2f158bce5e23ba3e82b4"),
    (keys.question_of, (CASE.key,), "k" * 24),
    (
        keys.hosted_model_key,
        ("openai", "https://api.openai.com/v1", "gpt-4o-mini", {}),
        "3e094c5463615096cee66eec",
    ),
    (keys.local_model_key, ("hub:a/b", "a/b", {"seed": 1}), "9786f617ca5fbd0b11ce0b46"),
    (keys.code_key, ("f", [b"b", b"a"]), "c65f7817e177684e05fb6d85"),
    (keys.definition_key, ({"url": "u"}, {"a": "h"}), "9a6b686e12db00f4516e5e2f"),
    (keys.application_key, ("python/a.py:f", "c", {}), "a9245e4c0504b8ad45fdb898"),
    (keys.request_key, ("m", HI, ["é"], None, CASE), "5a61bce031784f6ab198801c"),
    (keys.step_key, ("r", 1, HI), "a88d0539a3045a14625a538d"),
    (keys.tool_key, ("p", "v", ToolCall("f", {"a": 1})), "7c643228cfae1682066b5dcd"),
    (keys.judge_call_key, ("m", 0, HI), "41c21434b1b893c58d71159e"),
    (keys.metrics_key, (["number"], [None]), "1025d44c74b2ea3eb15ec4be"),
    (keys.grading_key, ("s", CASE, None), "1b8bd6c035d9df5fe947968f"),
    (keys.variant_key, (HI, "m", {}, [None]), "e772c33d3a19849197ced8b1"),
    (keys.text_key, ("t",), "b4ec0dc38c4abd2d"),
    (keys.review_key, ("p", "r"), "rd41f16e17df2740700227af6"),
    (keys.draft_judge_key, ("m", "t"), "9d8ac44ee71bcf20e4cf51c3"),
    (keys.population_key, ([("a", 2), ("b", 1)],), "a5246ee1a14aea3c0d389dcc"),
    (keys.sample_rank, (0, "k"), "306b0405bd3f75ad0cd4cd8f"),
]


@pytest.mark.parametrize(("function", "arguments", "value"), GOLDEN)
def test_a_key(function, arguments, value):
    assert function(*arguments) == value


def test_every_key_has_a_golden_value():
    defined = {f for f in vars(keys).values() if getattr(f, "__module__", "") == keys.__name__}
    defined = {function for function in defined if not function.__name__.startswith("_")}
    assert defined == {function for function, _, _ in GOLDEN}


SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "string"}},
    "required": ["a"],
    "additionalProperties": False,
}
LIMITED = {"max_tokens": 50}
STRUCTURED = LIMITED | {"seed": 1, "structured_output": {"schema": SCHEMA}}
TOOLS = {"max_tokens": 9, "tools": [{"name": "a"}]}


@pytest.mark.parametrize(
    ("model", "settings", "value"),
    [
        ("openai/gpt-4o-mini", STRUCTURED, "4353282326b5cfdb4b8375f1"),
        (
            "openai/gpt-4o-mini",
            {"temperature": 0, "extra": {"user": "x"}},
            "1a3b308959795622a162492d",
        ),
        ("openai/gpt-6-luna", LIMITED, "1e6057e5ee1e6e3aa0b1e7ee"),
        ("openai/gpt-6-luna", STRUCTURED, "bad5d2392b66f98e8cf5d2bd"),
        ("openai/gpt-6-luna", LIMITED | {"reasoning_effort": "low"}, "dd4e81c73ce3d63d6faa1c4c"),
        ("openai/gpt-6-luna", TOOLS, "cd2c725ae2960fb8cceb66ee"),
        ("anthropic/claude-haiku-4-5", LIMITED, "1aaede29908c285b14b4d2e8"),
        ("anthropic/claude-haiku-4-5", TOOLS, "b8886f9bfef66bca16d13fb7"),
    ],
)
def test_a_model_has_the_identity_that_format_1_gave_it(model, settings, value):
    found = Models(Path.cwd()).get(finished({"model": model} | settings, "test"), "test")
    assert found.info.identity == value


def test_the_wording_that_reviews_are_keyed_by():
    call = Reply("a", tool_calls=[ToolCall("t", {"x": 1})])
    tool = Step("tool", "t", arguments={}, result="r", error="e")
    steps = Reply(
        "a", steps=[tool, Step("retrieval", text="q", documents=[{"id": 1, "text": "d"}])]
    )
    assert [Exchange.of(Case(), HI, reply).key for reply in (call, steps)] == [
        "rae10363eccc420f634d7e73a",
        "r8dcd0254dc91270344342395",
    ]
