"""`semantic_similarity`, whose embedding calls are calls like any other."""

import pytest

import llmeval
from llmeval.engine import batch_jobs
from tests.helpers.batches import BatchServer
from tests.helpers.project import KEY, score
from tests.helpers.standin import Raw, error

SMALL = "openai/text-embedding-3-small"
VECTORS = {"cat": [1, 0], "kitten": [4, 3], "car": [0, 2], "anti": [-1, 0]}


def embed(text):
    return VECTORS[text]


def embeddings(asked):
    [text] = asked.body["input"]
    data = [{"object": "embedding", "index": 0, "embedding": VECTORS.get(text, [1.0, 1.0])}]
    usage = {"prompt_tokens": 3, "total_tokens": 3}
    return Raw(200, {"object": "list", "model": "m", "data": data, "usage": usage})


def recorded(project, replies, model=SMALL, **settings):
    project.settings(model="recorded", **settings)
    cases = [{"input": {"x": n}, "expected": "cat", "output": r} for n, r in enumerate(replies)]
    metric = {"semantic_similarity": {"model": model, "pass_at": 0.8}}
    project.prompt(metrics=[metric], cases=cases)


def test_a_function_gives_the_cosine():
    metric = {"semantic_similarity": {"model": embed, "pass_at": 0.8}}
    found = [score(metric, reply, "cat") for reply in ("cat", "kitten", "car", "anti", "")]
    assert [s.value for s in found] == [1, 0.8, 0, 0, 0]
    assert [s.status for s in found] == ["pass", "pass", "fail", "fail", "fail"]
    assert [score({"not": metric}, r, "cat").status for r in ("car", "cat", "", "unknown")] == [
        *("pass", "fail", "fail", "error")
    ]
    assert score(metric | {"of": "a"}, '{"a": "car"}', ["cat", "car"]).value == 1


@pytest.mark.parametrize("vector", [[], [0, 0], [float("nan"), 1], [[1, 0]], "10", None, [1, 0, 0]])
def test_what_is_no_embedding_is_an_error(vector):
    metric = {"model": lambda text: [1, 0] if text == "cat" else vector, "pass_at": 0}
    assert score({"semantic_similarity": metric}, "dog", "cat").status == "error"


def test_each_text_is_embedded_once_and_paid_for(project, server):
    server.script = embeddings
    recorded(project, ["kitten", "kitten", "cat", "car", ""], cache=True)
    assert "Embeddings: 1 to 6 calls" in project("run", "prompts=p", "--dry-run").text
    assert not server.requests
    assert project("run", "prompts=p").code == 1
    assert sorted(r.body["input"] for r in server.requests) == [["car"], ["cat"], ["kitten"]]
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    run = project("report", "--format", "json").json["runs"][-1]
    assert run["judge_cost"] == pytest.approx(3 * 3 * 0.02e-6)
    project("run", "prompts=p")
    assert len(server.requests) == 3


@pytest.mark.parametrize("retries", [0, 1])
def test_only_llmeval_retries(project, server, retries):
    server.script = lambda asked: error(500)
    recorded(project, ["cat"], retries=retries)
    assert project("run", "prompts=p").code == 3
    assert len(server.requests) == 1 + retries


def test_the_budget_is_a_ceiling(project, server):
    server.script = embeddings
    prices = {SMALL: {"input": 1000, "output": 1000}}
    recorded(project, [f"w{n}" for n in range(60)], prices=prices, budget=0.1)
    assert "budget" in project("run", "prompts=p").text
    assert 0 < len(server.requests) * 0.003 <= 0.1


def test_a_budget_needs_a_price(project, server):
    recorded(project, ["cat"], model="openai/own", budget=1)
    assert "needs a price" in project("run", "prompts=p").text
    assert not server.requests


@pytest.mark.parametrize("own", [None, "sk-own-9f8e7d6c5b4a39281706"])
def test_another_host_gets_only_its_own_key(project, servers, own):
    other = servers()
    other.script = embeddings
    recorded(project, ["cat"], {"model": SMALL, "api_base": other.url, "api_key": own})
    assert project("run", "prompts=p").code == 0
    [request] = other.requests
    assert KEY not in str(request.headers)
    if own:
        assert own in request.headers["authorization"]
        stored = [path for path in project.root.glob(".llmeval/**/*") if path.is_file()]
        assert stored and not any(own.encode() in path.read_bytes() for path in stored)


def test_the_gate_knows_the_model(project, server):
    def gate():
        project("run", "prompts=p")
        return project("compare", "1", str(next(runs)), "--fail-on-regression")

    server.script, runs = embeddings, iter(range(2, 9))
    project.write("e.py", "def embed(text):\n    return [1, len(text)]\n")
    recorded(project, ["cat"], "python/e.py:embed")
    project("run", "prompts=p")
    recorded(project, ["cat"], {"model": "python/e.py:embed", "timeout": 9}, judge_model="gpt-4o")
    assert gate().code == 0
    project.write("e.py", "def embed(text):\n    return [1, 1]\n")
    changed = gate()
    assert changed.code and "The embedding model behind" in changed.text
    recorded(project, ["cat"])
    changed = gate()
    assert changed.code and "its embedding model changed" in changed.text


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        (None, "must name an embedding model"),
        ("openai/gpt-4o-mini", "is no embedding model"),
        ("local/x", "gives no embeddings"),
        (SMALL, "needs an API key"),
        ({"model": SMALL, "temperature": 0}, 'takes no "temperature"'),
    ],
)
def test_a_wrong_model_is_a_config_error(model, problem):
    with pytest.raises(llmeval.ConfigError, match=problem):
        score({"semantic_similarity": {"model": model}}, "a", "a")


def test_a_row_may_not_choose_a_model(project):
    project.write("d.jsonl", [{"x": 1, "expected": 1, "metrics": [{"semantic_similarity": SMALL}]}])
    project.prompt(cases=[], dataset="d.jsonl")
    assert "not allowed in a dataset" in project("run", "prompts=p").text


def test_a_batched_run_embeds_at_once(project, server, monkeypatch):
    monkeypatch.setattr(batch_jobs, "FIRST_POLL", 0.005)
    server.script, api = embeddings, BatchServer()
    monkeypatch.setenv("ANTHROPIC_API_BASE", api.url)
    project.prompt(metrics=[{"semantic_similarity": SMALL, "pass_at": 0.9}])
    try:
        assert project("run", "model=anthropic/claude-haiku-4-5", "batch=true").code == 0
    finally:
        api.stop()
    assert (api.sizes, [r.body["input"] for r in server.requests]) == ([1], [["hi"]])
