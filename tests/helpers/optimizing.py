"""A task for `optimize`, whose scripted model is right only when it is shown how."""

import json

from tests.helpers.standin import usual

REWRITER = "openai/gpt-4o"
SYSTEM = [{"role": "system", "content": "Repeat the word."}]


def rows(count=60, tagged=False):
    found = [{"x": f"w{n}w", "expected": f"W{n}W"} for n in range(count)]
    sides = ("train", "val", "test")
    return [row | {"tags": sides[n % 3]} for n, row in enumerate(found)] if tagged else found


def task(project, server, cases=None, rewrite=None, metrics=("exact_match",), **keys):
    """The subject answers in capitals once it has an example, or is told to."""

    def script(asked):
        if asked.schema:
            return usual(asked)
        if is_rewriter(asked):
            return rewrite(asked)
        knows = has_examples(asked) or "capitals" in json.dumps(asked.turns)
        return asked.prompt.upper() if knows else asked.prompt

    server.script = script
    project.write("d.jsonl", cases or rows())
    project.prompt("<<x>>", metrics, [], **{"messages": SYSTEM, "dataset": "d.jsonl"} | keys)
    return script


def is_rewriter(asked):
    return "<old_message>" in asked.prompt


def has_examples(asked):
    return any(turn["role"] == "assistant" for turn in asked.turns)


def optimize(project, *arguments):
    """The exit code, and the result as JSON."""
    outcome = project("optimize", *arguments, "--format", "json")
    assert outcome.code in (0, 3), outcome.text
    return outcome.code, outcome.json


def prompt_files(project):
    return sorted(path.name for path in (project.root / "prompts").iterdir())
