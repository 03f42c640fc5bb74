"""Batch jobs that wait are collected later, and their work is not paid for again."""

import pytest

import llmeval
from tests.helpers.batch_runs import (
    CLAUDE,
    GPT,
    each_provider,
    latest,
    run,
    serving,
)
from tests.helpers.project import many, until

api = pytest.fixture(serving)


@each_provider
def test_no_wait_says_how_to_collect_and_resuming_submits_nothing_again(project, api, model):
    many(project, 5, metrics=["exact_match", {"judge": "Is it kind?"}])
    project.settings(judge_model=model)
    api.held = True
    submitted = run(project, model, "--no-wait")
    assert submitted.code == 3 and "llmeval run --resume" in submitted.text
    assert project("run", "--resume", "--no-wait").code == 3
    assert (project("report").code, api.sizes) == (3, [5])
    api.held = False
    assert project("run", "--resume", "--no-wait").code == 3  # now the judges' job is waiting
    assert project("run", "--resume").code == 0
    assert (api.sizes, api.direct, latest(project)["id"]) == ([5, 5], [], "1")


def test_resuming_without_batch_still_collects_what_was_paid_for(project, api):
    many(project, 5, metrics=["exact_match", {"judge": "Is it kind?"}])
    project.settings(judge_model=GPT)
    run(project, CLAUDE, "--no-wait")
    assert project("run", "--resume", "batch=false").code == 0
    assert api.sizes == [5] and [body["model"] for body in api.direct] == ["gpt-6-luna"] * 5


def test_an_edit_while_waiting_pays_only_for_what_is_new(project, api):
    cases = [{"input": {"x": word}, "expected": word} for word in "abc"]
    project.prompt(cases=cases)
    run(project, CLAUDE, "--no-wait")
    project.prompt(cases=[{"input": {"x": "new"}, "expected": "new"}, *cases])
    assert project("run", "--resume").code == 0
    assert api.sizes == [3, 1]


def test_another_prompt_is_refused_while_jobs_wait(project, api):
    project.prompt()
    run(project, CLAUDE, "--no-wait")
    project.prompt("Now SAY <<x>>")
    refused = project("run", "--resume")
    assert refused.code == 2 and "undo the change" in refused.text
    assert 'Collect them with "llmeval run --resume 1"' in project("run").text


def test_a_rescore_that_was_interrupted_takes_up_its_job(project, api):
    many(project, 3)
    project("run", f"model={GPT}")
    many(project, 3, metrics=[{"judge": "Kind?"}])
    api.held, arguments = True, ["rescore", "1", "batch=true", f"judge_model={CLAUDE}"]
    process = project.spawn(*arguments)
    until(lambda: api.jobs and api.jobs[0].polls)
    process.kill()
    process.communicate()
    api.held = False
    assert (project(*arguments).code, api.sizes) == (0, [3])


@pytest.mark.parametrize(
    "more", [[], ["batch=true"], ["n_tries=3"], ["sample=2"], [f"model={GPT},{CLAUDE}"]]
)
def test_a_new_run_of_the_same_work_is_refused_before_it_sends_anything(project, api, more):
    many(project, 4)
    project.settings(model=CLAUDE)
    api.held = True
    assert project("run", "batch=true", "--no-wait").code == 3
    refused = project("run", *more)
    assert refused.code == 2 and (api.sizes, api.direct) == ([4], [])
    assert '"llmeval run --resume 1"' in refused.text and '"llmeval delete 1"' in refused.text
    api.held = False
    assert (project("run", "--resume").code, latest(project)["id"]) == (0, "1")
    assert project("run", *more).code == 0


def test_a_new_run_is_refused_while_only_the_judges_jobs_wait(project, api):
    project.prompt(metrics=[{"judge": "Kind?"}], cases=[{"input": {"x": "a"}, "output": "b"}])
    project.settings(judge_model=CLAUDE)
    api.held = True
    assert [run(project, "recorded", "--no-wait").code for _ in range(2)] == [3, 2]
    assert api.sizes == [1]


def test_other_work_may_run_and_deleting_gives_the_jobs_up(project, api):
    many(project, 4)
    api.held = True
    run(project, CLAUDE, "--no-wait")
    assert project("run", f"model={CLAUDE}", "max_tokens=99").code == 0
    project("delete", "1")
    assert project("run", f"model={CLAUDE}").code == 0


def test_an_experiment_that_is_started_again_takes_over_its_jobs(project, api):
    def experiment():
        return llmeval.run_experiment(
            models=CLAUDE,
            prompts="SAY <<x>>",
            dataset=[{"x": "a"}, {"x": "b"}],
            metrics=[{"judge": "Kind?"}],
            judge_model=GPT,
            n_tries=1,
            batch=True,
            project=project.root,
        )

    for job in "job0", "job1":  # the subject's job cannot be fetched, and then the judge's
        api.fault = lambda request, job=job: job in request.path and 401
        assert not experiment().passed
    api.fault = None
    assert experiment().passed and api.sizes == [2, 2]
    assert experiment().passed and api.sizes == [2, 2, 2, 2]


def test_an_experiment_needs_a_store_for_its_jobs(project, api):
    with pytest.raises(llmeval.ConfigError, match='needs a "project" folder'):
        llmeval.run_experiment(
            models=CLAUDE, prompts="<<x>>", dataset=[{"x": "a"}], metrics=["json"], batch=True
        )
    assert api.jobs == []
