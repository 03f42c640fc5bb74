"""`bleu`, `chrf` and `rouge`, and what all metrics with an optional library share."""

import json
import random
import sys

import jsonschema
import pytest

import llmeval
from llmeval.api.schema import schema_text
from tests.helpers.project import public_data, score

KINDS = "bleu", "chrf", "rouge"


def test_the_scores_are_those_of_the_libraries():
    rows = public_data("llmbar/text_pairs.jsonl")
    rouges = [{"rouge": {"n": n}, "name": f"rouge{n or 'L'}"} for n in (1, 2, None)]
    cases = [{key: row[key] for key in ("id", "output", "expected")} for row in rows]
    results = llmeval.run_experiment(
        models="recorded", prompts="<<id>>", dataset=cases, metrics=["bleu", "chrf", *rouges]
    )
    for row, result in zip(rows, results, strict=True):
        for name, known in row["known"].items():
            scale = 100 if name in ("bleu", "chrf") else 1
            assert result.scores[name].value == pytest.approx(known / scale)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("text", "near", "far"),
    [
        ("今日は東京で雨が降っています", "今日は大阪で雨が降っています", "猫も犬も好きだ"),
        ("Сегодня в Москве идёт дождь", "Сегодня в Москве идёт снег", "Я люблю кошек"),
        ("วันนี้ฝนตกที่กรุงเทพ", "วันนี้ฝนตกที่ภูเก็ต", "แมวชอบปลา"),
    ],
)
def test_any_script_is_scored(kind, text, near, far):
    same, close, distant = (score(kind, reply, text).value for reply in (text, near, far))
    assert same == 1 > close > 0.4 > distant


@pytest.mark.parametrize("kind", KINDS)
def test_pass_at_not_of_and_an_empty_reply(kind):
    text = "the cat sat on the mat"
    assert score(kind, text, text).status == "ungraded"
    assert score({kind: 1}, text, ["a dog", text]).status == "pass"
    assert score({kind: 0.5}, "dogs bark", text).status == "fail"
    assert score({"not": {kind: 0.5}}, "dogs bark", text).status == "pass"
    assert score({kind: 1, "of": "a"}, json.dumps({"a": text}), text).status == "pass"
    assert score({"not": {kind: 0.5}}, "", text).status == "fail"
    empty = score({kind: 0}, " ", text)
    assert (empty.status, empty.value) == ("fail", 0)


def test_long_texts_get_the_same_rouge_l():
    from rouge_score.rouge_scorer import RougeScorer

    draw = random.Random(0)
    one, other = (" ".join(draw.choices(["a", "b", "cat", "dog", "7"], k=k)) for k in (300, 400))
    known = RougeScorer(["rougeL"]).score(one, other)["rougeL"].fmeasure
    assert score("rouge", other, one).value == pytest.approx(known)


@pytest.mark.parametrize(
    ("metric", "expected"), [({"bleu": 30}, "a"), ("chrf", ""), ("rouge", {"a": 1}), ("bleu", None)]
)
def test_bad_options_and_references_are_refused(metric, expected):
    with pytest.raises(llmeval.ConfigError):
        score(metric, "a", expected)


@pytest.mark.parametrize(
    ("kind", "module", "command"),
    [
        ("bleu", "sacrebleu", "pip install sacrebleu"),
        ("chrf", "sacrebleu", "pip install sacrebleu"),
        ("rouge", "rouge_score.rouge_scorer", "pip install rouge-score"),
        ("math", "math_verify", 'pip install "math-verify[antlr4_9_3]"'),
    ],
)
def test_a_missing_library_is_named_before_any_call(
    project, server, monkeypatch, kind, module, command
):
    monkeypatch.setitem(sys.modules, module, None)
    project.prompt(metrics=[kind])
    outcome = project("run", "prompts=p")
    assert (outcome.code, len(server.requests)) == (2, 0)
    assert command in outcome.text


def test_editors_know_the_metrics():
    schema = {"$ref": "#/$defs/metric", "$defs": json.loads(schema_text())["$defs"]}
    valid = jsonschema.Draft7Validator(schema).is_valid
    assert valid("choice") and valid({"math": {"timeout": 9}}) and valid({"not": {"bleu": 0.3}})
    assert valid({"chrf": {"pass_at": 0.5}, "of": "a"}) and valid({"rouge": {"n": 2}})
    assert valid({"semantic_similarity": {"model": {"model": "a/b"}, "pass_at": 0.8}})
    assert not valid({"rouge": {"n": 0}})


def test_compare_shows_the_difference_of_each_metric(project):
    text = "the cat sat on the mat"
    project.settings(model="recorded")
    for reply in text, "dogs bark":
        cases = [{"input": {"x": n}, "expected": text, "output": reply} for n in range(30)]
        project.prompt(metrics=[*KINDS, {"max_length": 99}], cases=cases)
        project("run")
    shown = project("compare", "1", "2").text
    assert "bleu worse 1 0 " in shown and "chrf worse 1 " in shown and " rouge worse 1 0 " in shown


@pytest.mark.parametrize(("part", "reply"), [({}, ""), ({"of": "a"}, "{}")])
def test_a_missing_reply_is_the_worst_under_not_too(part, reply):
    found = score({"not": {"rouge": 0.5}} | part, reply, "the cat")
    assert (found.status, found.normalized) == ("fail", 0)
