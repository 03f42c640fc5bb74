"""The figures of agents and of free-text answers make sense."""

from tests.helpers.agents import calls, tool

APP = """
import llmeval
def answer(call):
    return llmeval.Reply(call.input["x"], steps=[llmeval.Step("tool", "t")] * call.input["n"])
"""


def test_a_count_has_no_negative_interval(project):
    project.write("app.py", APP)
    cases = [{"input": {"x": "a", "n": n}} for n in (0, 1, 5)]
    project.prompt(None, [{"max_steps": 9}], cases, model="python/app.py:answer")
    project("run")
    assert project.variants()[0]["scores"][0]["interval"][0] == 0


def test_the_step_limit_has_no_pass_count(project, server):
    server.script = lambda asked: "hi" if asked.prompt == "SAY hi" else calls(("t", {}))
    cases = [{"input": {"x": x}, "expected": x} for x in ("hi", "loop")]
    project.prompt(cases=cases, tools=[tool("t", result="again")], step_limit=2)
    project("run")
    text = project("report").text
    assert "step_limit (reached in 1 try) -" in text


def test_answers_that_seldom_repeat_are_no_labels(project):
    for answers, is_shown in ("abcdefgaa", False), ("abcabc", True):
        cases = [{"input": {"x": x, "n": n}, "expected": x} for n, x in enumerate(answers)]
        project.prompt(cases=cases)
        project("run")
        assert bool(project.variants()[0]["confusion"]) == is_shown
