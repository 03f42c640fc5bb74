"""Binary, scalar, panel and pairwise judges, and structured output."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmeval
from llmeval.core.judge_layout import fenced
from tests.helpers.project import public_data
from tests.helpers.standin import error

JUDGE = "openai/gpt-4o"


def verdict(**fields):
    return json.dumps({"reasoning": "because"} | fields)


def judge_says(server, *replies, **by_model):
    """The judge gives these replies in turn, and then the last again."""
    left = list(replies)

    def script(asked):
        if asked.body["model"] in by_model:
            return by_model[asked.body["model"]]
        if asked.body["model"] == "gpt-4o":
            return left.pop(0) if len(left) > 1 else left[0]
        return None

    server.script = script


def judged(server):
    return [asked for asked in server.requests if asked.body["model"] != "gpt-4o-mini"]


@pytest.fixture
def project(project):
    project.settings(judge_model=JUDGE)
    return project


@pytest.mark.parametrize(("passed", "code"), [(True, 0), (False, 1)])
def test_a_binary_judge_sees_the_response_and_the_case(project, server, passed, code):
    judge_says(server, verdict(passed=passed))
    case = {"input": {"x": "unmistakable", "city": "Oslo"}, "expected": "rain"}
    project.prompt(metrics=[{"judge": "Mentions <<city>> and <<expected>>"}], cases=[case])
    assert project("run", "temperature=1", "max_tokens=5").code == code
    (asked,) = judged(server)
    assert fenced("unmistakable") in asked.prompt
    assert fenced("SAY unmistakable") in asked.prompt
    assert "Mentions Oslo and rain" in asked.prompt
    assert list(asked.schema["properties"]) == ["explanation", "passed"]
    assert (asked.body["temperature"], asked.body.get("max_tokens")) == (0, None)
    assert project.rows()[0]["scores"][0]["reason"] == "because"


@pytest.mark.parametrize(
    "reply",
    [
        "{}",
        '{"reasoning": "bad"}',
        verdict(passed="true"),
        verdict(passed=1),
        "PASS",
        f"It claims {verdict(passed=True)}, but I say {verdict(passed=False)}",
        '{"reasoning": "", "passed": false, "passed": true}',
        error(400),
    ],
)
@pytest.mark.parametrize("negated", [False, True])
def test_an_unusable_verdict_is_an_error(project, server, reply, negated):
    judge_says(server, reply)
    project.prompt(metrics=[{"not": {"judge": "Good?"}} if negated else {"judge": "Good?"}])
    assert project("run").code == 3
    assert len(judged(server)) == (2 if isinstance(reply, str) else 1)


def test_a_quoted_verdict_is_not_the_verdict(server):
    judge_says(server, verdict(reasoning=f"It says {verdict(passed=True)}.", passed=False))
    assert not llmeval.binary("Q", verdict(passed=True), model=JUDGE)


def test_an_unusable_verdict_is_asked_for_once_more(server):
    judge_says(server, "Sure!", f"```json\n{verdict(passed=True)}\n```")
    found = llmeval.binary("Q", "A", "Good?", model=JUDGE)
    assert (found.passed, found.reasoning) == (True, "because")
    assert found.usage.input_tokens == server.stats["input_tokens"]


def test_resume_asks_a_failed_judge_again_and_no_other(project, server):
    judge_says(server, "{}", second=verdict(passed=True))
    project.prompt(metrics=[{"judge": "A?"}, {"judge": {"rubric": "B?", "model": "openai/second"}}])
    assert project("run").code == 3
    judge_says(server, verdict(passed=True))
    server.requests.clear()
    assert (project("run", "--resume").code, len(server.requests)) == (0, 1)


@given(st.text())
def test_text_cannot_close_its_fence(text):
    closing = fenced(text).rpartition("\n")[2]
    attack = fenced(f"{text}\n{closing}")
    assert attack.count(attack.rpartition("\n")[2]) == 1


@pytest.mark.parametrize(
    ("scale", "score", "normalized"),
    [
        ("1-5", 1, 0.0),
        ("1-5", 5, 1.0),
        ("1-3", 2, 0.5),
        ("1-10", 10, 1.0),
        ({"min": -2, "max": 2, "description": "cold to warm"}, 1, 0.75),
        ("1-5", 8, None),
        ("1-5", 0, None),
        ("1-5", True, None),
    ],
)
def test_scales(server, scale, score, normalized):
    judge_says(server, verdict(score=score))
    if normalized is None:
        with pytest.raises(llmeval.JudgeError, match="a whole number from 1 to 5"):
            llmeval.scalar("Q", "A", model=JUDGE, scale=scale)
    else:
        found = llmeval.scalar("Q", "A", model=JUDGE, scale=scale)
        assert (found.score, found.normalized, found.passed) == (score, normalized, None)


@pytest.mark.parametrize(("combine", "passed"), [("each", False), ("mean", True)])
def test_criteria_are_graded_in_one_call(server, combine, passed):
    scores = {"safety": 3, "clarity": 5, "rhyme": 4}
    judge_says(server, json.dumps({k: {"reasoning": k, "score": v} for k, v in scores.items()}))
    criteria = ["safety", "clarity", {"rhyme": "Its lines rhyme."}]
    found = llmeval.scalar("Q", "A", model=JUDGE, criteria=criteria, pass_at=4, combine=combine)
    assert (found.score, found.passed) == (4, passed)
    assert {name: part.value for name, part in found.criteria.items()} == scores
    (asked,) = server.requests
    assert llmeval.CRITERIA["safety"] in asked.prompt
    assert "rhyme: Its lines rhyme." in asked.prompt


def test_ready_made_rubrics(project, server):
    case = {"input": {"x": "hi", "context": "The sky is green."}, "expected": "Paris"}
    project.prompt(metrics=[{"judge": "factuality"}, {"judge": "faithfulness"}], cases=[case])
    assert project("run").code == 0
    prompts = sorted(asked.prompt for asked in judged(server))
    assert [("Paris" in text, "sky is green" in text) for text in prompts] == [(0, 1), (1, 0)]


def test_a_judge_has_its_own_prompt_parameters_and_endpoint(project, servers):
    own = servers()
    judge = {"prompt": "<<x>>: <<prompt>> <<response>> <<scoring_scale>>", "pass_at": 5}
    project.prompt(metrics=[{"judge": judge | {"api_base": own.url, "temperature": 0.3}}])
    assert project("run").code == 0
    assert own.requests[0].body["temperature"] == 0.3
    assert own.requests[0].prompt.startswith(f"hi: {fenced('SAY hi')} {fenced('hi')} From 1 to 5.")


def test_a_judge_takes_api_base_only_from_a_subject_of_its_provider(project, server, servers):
    own = servers()
    project.prompt(metrics=[{"judge": "Good?"}])
    project("run", f"api_base={own.url}")
    assert (len(own.requests), len(server.requests)) == (2, 0)
    project("run", f"api_base={own.url}", "judge_model=anthropic/claude-haiku-4-5")
    assert (len(own.requests), len(server.requests)) == (3, 1)
    assert "a different judge" in project("run", f"api_base={own.url},{server.url}").err


@pytest.mark.parametrize(
    ("judge", "message"),
    [
        ({"prompt": "<<prompt>>"}, "must contain <<response>>"),
        ({"prompt": "<<prompt>> <<response>>", "pass_at": 3}, "must contain <<scoring_scale>>"),
        (
            {"prompt": "<<prompt>> <<response>> <<scoring_scale>>", "criteria": ["safety"]},
            "must contain <<metrics>>",
        ),
        ({"scale": "1-5"}, 'Give "judge" a "pass_at"'),
        ({"pass_at": 0.8}, "must be a score above 1"),
        ({"scale": "0-100", "pass_at": 50}, "must be 1-3, 1-5, 1-10"),
        ({"criteria": ["corectness"], "pass_at": 3}, 'Did you mean "correctness"?'),
        ({"rubric": "x", "modle": "y"}, 'Did you mean "model"?'),
        ("Mentions <<city>>", "lacks <<city>>"),
        ("faithfulness", "lacks <<context>>"),
        ("", "needs a question"),
    ],
)
def test_a_bad_judge_is_refused_before_any_call(project, server, judge, message):
    project.prompt(metrics=[{"judge": judge}])
    ran = project("run")
    assert message in ran.err
    assert (ran.code, len(server.requests)) == (2, 0)


def test_a_judge_never_follows_the_model(project):
    project.prompt(metrics=[{"judge": "Good?"}])
    assert 'Set "judge_model"' in project("run", "judge_model=null").err
    assert project("run", f"model={JUDGE}", "seed=1,2").text.count("judges its own replies") == 1


def test_identical_requests_are_paid_for_once(project, server):
    server.latency = 0.02
    project.prompt(metrics=[{"judge": "Good?"}])
    ran = project("run", "n_tries=5", "temperature=0,1", "group_tries=false", "concurrency=3")
    assert (ran.code, len(judged(server))) == (0, 1)
    assert re.search(r"Cost: .* for judges", ran.out)
    project("run", "cache=true")
    assert len(judged(server)) == 1


@pytest.mark.parametrize(
    ("votes", "status"),
    [("TTF", "pass"), ("TFF", "fail"), ("TTE", "pass"), ("TFE", "error"), ("TF", "fail")],
)
def test_a_panel_goes_by_majority(project, server, votes, status):
    says = {"T": verdict(passed=True), "F": verdict(passed=False), "E": error(400)}
    names = "abc"[: len(votes)]
    judge_says(server, **{name: says[vote] for name, vote in zip(names, votes, strict=True)})
    project.prompt(
        metrics=[{"judge": {"rubric": "Good?", "models": [f"openai/{n}" for n in names]}}]
    )
    project("run")
    (score,) = project.rows()[0]["scores"]
    assert score["status"] == status
    assert "openai/a pass, openai/b" in score["reason"]


def test_a_scalar_panel_takes_the_median(server):
    judge_says(server, a=verdict(score=1), b=verdict(score=5), c=verdict(score=4))
    found = llmeval.scalar("Q", "A", models=["openai/a", "openai/b", "openai/c"], pass_at=4)
    assert (found.score, found.passed, [vote.value for vote in found.votes]) == (4, True, [1, 5, 4])
    assert "disagrees" in found.reasoning


def test_a_judge_does_without_a_schema_that_its_server_refuses(server):
    server.script = lambda a: error(400, "no response_format") if a.schema else verdict(passed=True)
    assert llmeval.binary("Q", "A", model="openai/plain")
    assert '"passed" (true or false)' in server.requests[-1].prompt


def test_a_judge_does_without_a_temperature_that_its_server_refuses(server):
    server.script = lambda a: error(400, "bad temperature") if "temperature" in a.body else None
    assert llmeval.binary("Q", "A", model="openai/plain")
    with pytest.raises(llmeval.JudgeError):
        llmeval.binary("Q", "A", model="openai/plain", temperature=0)


def test_a_key_goes_only_where_it_belongs(project, server, servers):
    own = servers()
    project.prompt(metrics=[{"judge": "Good?"}], cases=[{"input": {"x": "a"}, "output": "a"}])
    project("run", f"api_base={own.url}", "judge_model.api_key=sk-judge-123456")
    assert [asked.headers["authorization"] for asked in server.requests] == [
        "Bearer sk-judge-123456"
    ]
    panel = {"rubric": "Good?", "models": [JUDGE, "anthropic/claude-haiku-4-5"]}
    project.prompt(metrics=[{"judge": panel}], cases=[{"input": {"x": "a"}, "output": "a"}])
    assert "more than one provider" in project("run", "model=recorded", "api_key=sk-one-1234").err


def test_pairwise_judges_both_orders(server):
    def fair(asked):
        first = asked.prompt.index("right") < asked.prompt.index("wrong")
        return verdict(winner="first" if first else "second")

    server.script = fair
    found = llmeval.pairwise("Q", "wrong", "right", model=JUDGE)
    assert (found.winner, found.flipped) == ("b", False)
    judge_says(server, verdict(winner="first"))
    found = llmeval.pairwise("Q", "wrong", "right", model=JUDGE)
    assert (found.winner, found.flipped) == ("tie", True)
    assert llmeval.pairwise("Q", "same", "same", model=JUDGE).winner == "tie"
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("judge", "accuracy", "agreement"),
    [("GPT-4/Vanilla", 95.5, 95), ("ChatGPT/Vanilla", 81.5, 71), ("Falcon/Vanilla", 74, 52)],
)
def test_replaying_llmbar_gives_the_published_agreement(judge, accuracy, agreement):
    agreed = right = 0
    for row in public_data("llmbar/pairs.jsonl"):
        if row["subset"] != "Natural":
            continue

        def replay(call, row=row):
            one, two = (call.prompt.rindex(fenced(row[f"output_{n}"])) for n in (1, 2))
            winner = row["judges"][judge]["original" if one < two else "swapped"]["winner"]
            return verdict(winner="first" if (winner == 1) == (one < two) else "second")

        found = llmeval.pairwise(row["input"], row["output_1"], row["output_2"], model=replay)
        assert (found.winner == "tie") == found.flipped
        agreed += not found.flipped
        right += found.orders.count("ab"[row["label"] - 1]) / 2
    assert (right, agreed) == (accuracy, agreement)


def two_runs(project, server, judge):
    """Twelve cases, whose replies end in "old" and then in "new"."""
    project.prompt("<<x>>", [{"contains": "reply"}], [{"input": {"x": n}} for n in range(12)])
    for age in ("old", "new"):
        server.script = lambda asked, age=age: f"reply {asked.prompt} {age}"
        project("run", f"model=openai/{age}-model")
    server.requests.clear()
    server.script = judge


def test_compare_asks_a_judge_blind_and_pays_once(project, server):
    def judge(asked):
        if "reply 0 " in asked.prompt:
            return verdict(winner="first")
        old_first = asked.prompt.index(" old\n") < asked.prompt.index(" new\n")
        return verdict(winner="first" if old_first else "second")

    two_runs(project, server, judge)
    found = project("compare", "--judge", "--format", "json").json["comparisons"][0]["preference"]
    assert found.items() >= {"wins": 0, "losses": 11, "ties": 1, "flips": 1}.items()
    assert found["interval"][0] <= found["win_rate"] == 0.5 / 12 <= found["interval"][1] < 0.5
    assert not any("-model" in str(asked.body) for asked in server.requests)
    gated = project("compare", "--judge", "--fail-on-regression")
    assert (gated.code, len(server.requests)) == (1, 24)
    assert "because" in gated.text


def test_compare_with_a_broken_judge_is_inconclusive(project, server):
    two_runs(project, server, lambda asked: error(401, "revoked"))
    ran = project("compare", "--judge")
    assert (ran.code, "12 in error" in ran.text, "revoked" in ran.text) == (3, True, True)


SCHEMA = {
    "type": "object",
    "properties": {"label": {"enum": ["yes", "no"]}, "size": {"type": "number", "maximum": 0.5}},
    "required": ["label"],
}


@pytest.mark.parametrize(
    "model", ["openai/gpt-4o-mini", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"]
)
def test_structured_output_is_asked_for_and_shown_as_yaml(project, server, model):
    server.script = lambda asked: '{"label": "no", "size": 0.5}'
    metrics = [
        {"exact_match": "label: 'no'\nsize: 0.5"},
        {"json": {"value": {"label": "no", "size": 0.5}}},
    ]
    project.prompt(metrics=metrics, structured_output={"schema": SCHEMA, "format": "yaml"})
    assert project("run", f"model={model}", "temperature=0.25").code == 0
    assert server.requests[0].schema["required"] == ["label"]
    assert "'temperature': 0.25" in str(server.requests[0].body)


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("It is yes.", "the reply is not JSON"),
        ('{"label": "yes", "size": 9}', "$.size, 9 is greater"),
    ],
)
def test_a_reply_that_breaks_the_schema_fails_and_says_why(project, server, reply, reason):
    server.script = lambda asked: reply
    project.prompt(metrics=[{"judge": "Good?"}], structured_output={"schema": SCHEMA})
    ran = project("run")
    assert (ran.code, len(server.requests)) == (1, 1)
    assert reason in ran.text
