"""What the judge of each ready-made rubric is shown."""

import json
import re

import pytest

import llmeval
from llmeval import Reply, Step
from tests.helpers.scoring import OPEN, scored

DOCUMENTS = [{"id": "d1", "text": "The capital is Oslo."}]
WRONG = Reply(
    "It is Bergen.",
    steps=[
        Step("tool", "search", result="The capital is Oslo."),
        Step("retrieval", documents=DOCUMENTS),
        Step("model", text="A draft: Oslo."),
    ],
    context=DOCUMENTS,
)
CASE = {"expected": "Its old name is Christiania."}
READ_DOCUMENTS = "faithfulness", "context_relevance", "context_recall"


def judge(rubric, **options):
    return {"judge": {"rubric": rubric, "model": "openai/gpt-4o", **options}}


def unfenced(text):
    return re.sub(r"<(data-\w+)>.*?</\1>", "", text, flags=re.DOTALL)


@pytest.mark.parametrize(
    ("rubric", "documents", "reply", "reference"),
    [
        ("factuality", 0, 1, 1),
        ("answer_relevance", 0, 1, 0),
        ("faithfulness", 1, 1, 0),
        ("context_relevance", 1, 0, 0),
        ("context_recall", 1, 0, 1),
    ],
)
def test_each_is_shown_what_it_needs_once(server, rubric, documents, reply, reference):
    score = scored(judge(rubric), WRONG, **CASE)
    assert (score.name, score.status) == (rubric, "pass")
    sent = server.requests[-1].prompt
    counts = [sent.count(text) for text in ("Which city?", "Oslo", "Bergen", "Christiania")]
    assert counts == [1, documents, reply, reference]
    assert "Oslo" not in unfenced(sent)


def test_a_logs_column_of_documents_is_kept_from_factuality(project, server):
    row = CASE | {"context": "The capital is Oslo.", "output": "It is Bergen."}
    metrics = [judge("factuality"), judge("context_recall")]
    project.write("d.jsonl", [row])
    project.prompt(None, metrics, [], dataset="d.jsonl")
    project("run", "model=recorded")
    assert sorted(asked.prompt.count("Oslo") for asked in server.requests) == [0, 1]


def test_faithfulness_prefers_what_was_retrieved(server):
    def context_sent(reply):
        llmeval.run_experiment(
            models=lambda call: reply,
            prompts="Which city?",
            dataset=[{"context": ["From the case."]}],
            metrics=[judge("faithfulness")],
            n_tries=1,
        )
        return server.requests[-1].prompt.partition("Context:\n")[2]

    assert "From the case" not in context_sent(WRONG)
    assert "[nothing was retrieved]" in context_sent(Reply("Bergen.", context=[]))
    assert context_sent("Bergen.").startswith('[\n  "From the case."\n]\n')


@pytest.mark.parametrize("rubric", READ_DOCUMENTS)
@pytest.mark.parametrize("reply", ["Oslo.", Reply("Oslo.", context=[{"id": "d1"}])])
def test_unseen_documents_are_an_error(server, rubric, reply):
    for metric in judge(rubric), {"not": judge(rubric)}:
        assert scored(metric, reply, **CASE).status == "error"
    assert not server.requests


@pytest.mark.parametrize("rubric", READ_DOCUMENTS[1:])
def test_retrieval_is_judged_only_by_what_was_retrieved(server, rubric):
    assert scored(judge(rubric), "Oslo.", context="Oslo is it.", **CASE).status == "error"
    assert scored(judge(rubric), Reply("Oslo.", context=[]), **CASE).status == "fail"
    assert scored(judge(rubric, pass_at=4), Reply("Oslo.", context=[]), **CASE).value == 1
    assert not server.requests
    assert scored(judge(rubric), Reply(context=DOCUMENTS), **CASE).status == "pass"


@pytest.mark.parametrize("rubric", READ_DOCUMENTS)
def test_a_bare_model_needs_the_cases_context(project, server, rubric):
    project.prompt(metrics=[judge(rubric)])
    assert ("lacks <<context>>" in project("run").text, len(server.requests)) == (True, 0)
    case = {"input": {"x": "hi", "context": ["Say hi."]}, "expected": "hi"}
    project.prompt(metrics=[judge(rubric)], cases=[case])
    assert (project("run", "--dry-run").code, project("run").code) == (0, 0)


def test_a_dry_run_counts_the_judges_of_an_application(project):
    project.write("app.py", "def answer(call): ...")
    project.prompt(metrics=[judge(rubric) for rubric in READ_DOCUMENTS])
    assert project("run", "model=python/app.py:answer", "--dry-run").code == 0


def talk(metric):
    def app(call):
        number = len(call.messages) // 2
        steps = [Step("tool", f"tool{number}"), Step("model", text=f"draft{number}")]
        return Reply(f"reply{number}", steps=steps, context=[f"document{number}"], state=["tea"])

    case = {"input": {"goal": "Buy tea."}, "turns": ["ask1", "ask2"], "expected": "Tea."}
    llmeval.run_experiment(models=app, prompts=OPEN, dataset=[case], metrics=[metric], n_tries=1)


@pytest.mark.parametrize(
    ("rubric", "shown"),
    [
        ("factuality", "ask1 reply1 ask2 reply2"),
        ("faithfulness", "ask1 reply1 ask2 reply2 document2 document1"),
        ("context_relevance", "ask1 reply1 ask2 document2"),
        ("goal_reached", "ask1 document1 tool1 draft1 reply1 ask2 document2 tool2 draft2 reply2"),
    ],
)
def test_a_conversation(server, rubric, shown):
    talk(judge(rubric))
    assert re.findall(r"\b[a-z]{3,8}[12]\b", server.requests[-1].prompt) == shown.split()


def test_the_goal_is_judged_once_with_the_state(server):
    talk({"not": judge("goal_reached")})
    (asked,) = server.requests
    assert ["Buy tea." in asked.prompt, '["tea"]' in asked.prompt] == [True, True]
    with pytest.raises(llmeval.ConfigError, match="lacks <<goal>>"):
        scored(judge("goal_reached"), "Done.")


def test_the_goal_comes_from_the_simulated_user(project, server):
    user = {"goal": "Buy <<x>>.", "model": "openai/gpt-4.1", "max_turns": 1}
    project.prompt(metrics=[judge("goal_reached")], tests={"user": user})
    assert (project("run", "--dry-run").code, project("run").code) == (0, 0)
    assert "The user's goal:\nBuy hi." in server.requests[-1].prompt


@pytest.mark.parametrize("name", ["context-recall", "answer_relevancy", "context-faithfulness"])
def test_a_misspelt_rubric_is_no_question(server, name):
    with pytest.raises(llmeval.ConfigError, match="no ready-made rubric"):
        scored(judge(name), WRONG)


@pytest.mark.parametrize(
    "call",
    [
        "llmeval.binary(sample.prompt, sample.response)",
        "llmeval.scalar(sample.prompt, sample.response, 'Good?', pass_at=2)",
        "llmeval.pairwise(sample.prompt, sample.response, 'other').winner == 'tie'",
        "ThreadPoolExecutor().submit(llmeval.binary, sample.prompt, sample.response).result()",
    ],
)
def test_a_judge_within_a_python_metric_sees_the_images(project, server, call):
    imports = "import llmeval\nfrom concurrent.futures import ThreadPoolExecutor\n"
    project.write("m.py", f"{imports}def check(sample):\n    return {call}")
    project.write("cat.png", b"\x89PNG\r\n\x1a\n" + bytes(8))
    messages = [{"role": "user", "content": "SAY <<x>>", "images": ["cat.png"]}]
    project.prompt(None, [{"python": "m.py:check"}], messages=messages)
    outcome = project("run", "judge_model=openai/gpt-4o")
    assert (outcome.code, len(server.requests) > 1) == (0, True), outcome.text
    assert all("image_url" in json.dumps(asked.body) for asked in server.requests)
