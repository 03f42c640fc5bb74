"""Experiments, listeners and stored runs from Python."""

import asyncio
import gc
import os
import signal
import threading

import pytest

import llmeval
from llmeval.api.blocking import wait_for

SUMS = [
    {"id": "small", "a": 4, "b": 5, "expected": 9},
    {"id": "odd", "a": 1, "b": 1, "expected": 3},
]
EXPERIMENT = {
    "models": ["openai/gpt-4o-mini", "openai/gpt-4o"],
    "params": {"cold": {"temperature": 0}, "warm": {"temperature": 1}},
    "prompts": {
        "short": "<<a>> + <<b>>",
        "long": [{"role": "user", "content": "Add <<a>> + <<b>>"}],
    },
    "dataset": SUMS,
    "metrics": ["number"],
    "n_tries": 2,
}


def test_an_experiment_needs_no_folder(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = llmeval.run_experiment(**EXPERIMENT)
    assert (results.verdict, bool(results), list(tmp_path.iterdir())) == ("fail", False, [])
    first, *rest = results
    assert (first.model, first.params, first.prompt, first.entry) == (
        *("openai/gpt-4o-mini", "cold", "short", "small"),
    )
    assert (first.rendered_prompt, first.response, first.scores["number"].value) == (
        "4 + 5",
        "9",
        9,
    )
    assert (first.latency > 0, first.usage.output_tokens, len(rest)) == (True, 1, 31)
    for by, names in ("model", EXPERIMENT["models"]), ("params", ["cold", "warm"]):
        assert {n: a.pass_rate for n, a in results.aggregate(by).items()} == dict.fromkeys(
            names, 0.5
        )
    assert {name: a.passed for name, a in results.aggregate("entry").items()} == {
        "small": 16,
        "odd": 0,
    }
    assert (
        sum(a.usage.input_tokens for a in results.aggregate("prompt").values())
        == server.stats["input_tokens"]
    )
    assert results.records()[0].items() >= {"entry": "small", "try": 1, "score.number": 9}.items()


def test_inside_a_running_loop(server):
    async def notebook():
        return llmeval.run_experiment(**EXPERIMENT), await llmeval.run_experiment_async(
            **EXPERIMENT
        )

    assert [len(list(results)) for results in asyncio.run(notebook())] == [32, 32]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": ["openai/a", "openai/a"]}, 'models has the name "openai/a" twice'),
        ({"prompts": [("p", "a"), ("p", "b")]}, 'prompts has the name "p" twice'),
        ({"params": [("x", {}), ("x", {})]}, 'params has the name "x" twice'),
        ({"dataset": [SUMS[0], SUMS[0]]}, 'has the name "small", as'),
        ({"params": {"x": {"temprature": 0}}}, r"params\['x'\] has an unknown key"),
        ({"n_trys": 1}, 'Did you mean "n_tries"'),
        ({"params": {"temperature": 0}}, "must name each set"),
        ({"model": "openai/a"}, 'from "models"'),
        ({"providers": [lambda name: 1 / 0]}, "a provider raised ZeroDivisionError"),
        ({"models": []}, "at least one"),
        ({"dataset": []}, "has no cases"),
    ],
)
def test_a_bad_experiment_is_refused(server, change, message):
    with pytest.raises(llmeval.ConfigError, match=message):
        llmeval.run_experiment(**EXPERIMENT | change)
    assert not server.requests


def test_functions_as_subjects_judges_and_providers():
    def provider(name):
        return (
            (lambda call: {"reasoning": name, "passed": "HI" in call.prompt})
            if name == "wise"
            else None
        )

    results = llmeval.run_experiment(
        models={"loud": lambda call: call.input["word"].upper(), "soft": lambda call: "hi"},
        prompts="Greet",
        dataset=[llmeval.Case({"word": "hi", "anything": object()})],
        metrics=[{"judge": "Is it loud?"}],
        judge_model="wise",
        providers=[provider],
        n_tries=1,
    )
    assert [(result.model, result.status) for result in results] == [
        ("loud", "pass"),
        ("soft", "fail"),
    ]


def test_listeners_hear_each_step_in_order(server):
    heard = []

    def listener(event):
        heard.append((event.kind, event.number, event.metric, event.score and event.score.status))

    def faulty(event):
        raise ValueError("mine")

    options = {"models": "openai/a", "prompts": "4 + 5", "dataset": SUMS[:1], "metrics": "number"}
    results = llmeval.run_experiment(**options, n_tries=1, listeners=[faulty, listener])
    assert heard == [
        ("entry_started", None, None, None),
        ("generating_response", 1, None, None),
        ("response_generated", 1, None, None),
        ("running_evaluation", 1, "number", None),
        ("evaluation_completed", 1, "number", "pass"),
        ("try_completed", 1, None, None),
        ("entry_completed", None, None, None),
    ]
    assert results.passed
    assert "ValueError: mine" in results.summary.run.notices[0]


@pytest.fixture
def interruptible():
    """Python drops an interrupt that lands in a callback of the collector, such as Hypothesis's."""
    gc.collect()  # or in a finalizer of what earlier tests left
    callbacks, gc.callbacks[:] = [*gc.callbacks], []
    yield
    gc.callbacks[:] = callbacks


def test_an_interrupted_experiment_hands_over_what_it_has(interruptible):
    async def subject(call):
        if call.input["a"] == 1:
            await asyncio.sleep(0.1)
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.sleep(60)
        return "9"

    with pytest.raises(KeyboardInterrupt) as interrupt:
        llmeval.run_experiment(
            models=subject, prompts="-", dataset=SUMS, metrics="number", n_tries=1
        )
    assert [result.response for result in interrupt.value.results] == ["9"]


def test_an_interrupt_at_the_very_start_leaves_nothing_running(interruptible):
    ended = []

    async def work():
        try:
            os.kill(os.getpid(), signal.SIGINT)
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    for count in range(1, 11):
        with pytest.raises(KeyboardInterrupt):
            wait_for(work())
        assert len(ended) == count


def test_one_timeout_leaves_an_applications_own_locks_working():
    lock = asyncio.Lock()

    async def take_a_turn():
        async with lock:
            await asyncio.sleep(0)

    async def subject(call):
        if call.input["n"] == 2:
            await asyncio.sleep(60)
        await asyncio.gather(take_a_turn(), take_a_turn())  # a wait ties the lock to its loop
        return "9"

    rows = [{"n": n, "expected": 9} for n in (1, 2, 3)]
    limits = {"n_tries": 1, "concurrency": 1, "timeout": 2}
    results = llmeval.run_experiment(
        models=subject, prompts="-", dataset=rows, metrics="number", **limits
    )
    assert [result.entry for result in results if result.error] == ["2"]


def test_experiments_and_projects_share_a_store(project):
    project.prompt()
    assert llmeval.run(["temperature=0,1"], path=project.root).passed
    llmeval.run_experiment(**EXPERIMENT, project=project.root)
    assert (project("report").code, len(project.rows())) == (1, 32)
    assert [results.verdict for results in llmeval.load_runs()] == ["pass", "fail"]
    assert [result.response for result in llmeval.load_run(1)] == ["hi", "hi"]
    assert llmeval.rescore(1).id == 3
    assert "came from Python" in project("rescore", "2").err


def test_a_blocking_call_in_an_async_metric_is_explained(server):
    async def metric(sample):
        return llmeval.binary("Q", "A", model="openai/a")

    options = {
        "models": "recorded",
        "prompts": "-",
        "dataset": [{"output": "x"}],
        "metrics": metric,
    }
    assert llmeval.run_experiment(**options)
    (result,) = asyncio.run(llmeval.run_experiment_async(**options))
    assert "await binary_async" in result.error


def test_judge_functions_of_one_name_do_not_share_a_verdict():
    calls = []

    def judge(passed):
        return lambda call: calls.append(passed) or {"reasoning": "", "passed": passed}

    lax, strict = judge(True), judge(False)

    def metric(sample):
        return all(llmeval.binary("Q", sample.response, model=m) for m in (lax, lax, strict))

    results = llmeval.run_experiment(
        models="recorded", prompts="-", dataset=[{"output": "x"}], metrics=metric
    )
    assert (results.verdict, calls) == ("fail", [True, False])


def test_a_run_gives_the_garbage_collector_its_threshold_back():
    before = gc.get_threshold()
    [result] = llmeval.run_experiment(
        models=lambda call: str(gc.get_threshold()[0]), prompts="-", dataset=[{"a": 1}], n_tries=1
    )
    assert int(result.response) > before[0]
    assert gc.get_threshold() == before


def test_sync_functions_that_wait_for_each_other_each_get_a_thread():
    all_there = threading.Barrier(16)

    def meets(call):
        if call.input["n"] % 2:
            all_there.wait(60)
        return "here"

    rows = [{"n": n, "expected": "here"} for n in range(64)]
    arguments = {"prompts": "<<n>>", "dataset": rows, "metrics": "exact_match", "n_tries": 1}
    assert llmeval.run_experiment(models=meets, **arguments)
