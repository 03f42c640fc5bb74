"""The setting `gates` under pytest."""

from tests.helpers.pytest_runs import run


def test_a_failed_gate_makes_its_cases_red_and_no_others(project):
    project.settings(min_pass_rate=0.5, gates=[{"tags": ["safety"], "min_pass_rate": 1}])
    says = {"a": "hi", "b": "hi", "other": "no", "unsafe": "never"}
    cases = [{"name": name, "input": {"x": x}, "expected": "hi"} for name, x in says.items()]
    cases[-1]["tags"] = ["safety"]
    project.prompt(cases=cases)
    done = run("--llmeval")
    assert (done.code, "1 failed, 2 passed, 1 xfailed" in done.out) == (1, True)
    assert 'The gate "tags safety, min_pass_rate 1" fails: 0 of 1 case passed.' in done.text
    done = run("--llmeval", "-k", "not unsafe")
    assert (done.code, "so it is not checked there" in done.text) == (0, True)


def test_a_failed_mean_is_red_although_every_case_passes(project):
    project.settings(gates=[{"metric": "max_length", "max_mean": 1}])
    project.prompt(metrics=[{"max_length": 9}])
    done = run("--llmeval")
    assert (done.code, "fails: the mean is 2." in done.text) == (1, True)
