"""An application that reports only its last reply's tool calls hides none that llmeval saw."""

import pytest

import llmeval


def calling(name):
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": "{}"}}
    return {"content": "", "tool_calls": [call], "finish_reason": "tool_calls"}


@pytest.mark.parametrize(
    ("last", "called"), [("Done", ["delete"]), (calling("log"), ["delete", "log"])]
)
def test_each_call_is_a_step_once(project, server, last, called):
    server.script = lambda asked: calling("delete") if asked.prompt == "first" else last

    def application(call):
        llmeval.ask("first", model="openai/gpt-4o")
        said = llmeval.ask("second", model="openai/gpt-4o")
        return llmeval.Reply(said.text, tool_calls=list(said.tool_calls))

    (result,) = llmeval.run_experiment(
        models=application,
        prompts="Help me",
        dataset=[{"x": 1}],
        metrics=[
            {"not": {"tool_calls": ["delete"]}},
            lambda sample: [step.name for step in sample.steps if step.kind == "tool"] == called,
        ],
        n_tries=1,
    )
    assert [score.status for score in result.scores.values()] == ["fail", "pass"]
