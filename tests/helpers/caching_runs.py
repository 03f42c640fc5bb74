"""Projects with long prompts, to run against a `CachingStandin`."""

import json
import os
import random

from tests.helpers.billing import CachingStandin

CLAUDE, GPT = "model=anthropic/claude-haiku-4-5", "model=openai/gpt-6-luna"
MODELS = [CLAUDE, GPT, "model=openai/responses/gpt-6-luna"]


def prose(size, seed=0, line_break="\n"):
    words = random.Random(seed).choices(["a", "refund", "is", "due", f"later.{line_break}"], k=size)
    return " ".join(words)[:size]


def serving(server):
    """The fixture of a `CachingStandin` that Claude's and GPT's requests go to."""
    standin = CachingStandin(latency=0.005).start()
    os.environ["ANTHROPIC_API_BASE"] = standin.url
    os.environ["OPENAI_BASE_URL"] = f"{standin.url}/v1"
    yield standin
    standin.stop()


def write(project, messages, inputs, metrics=({"contains": "ok"},), **case):
    references = [{"input": each, **case} for each in inputs]
    tests = {"metrics": list(metrics), "references": references}
    project.write("prompts/p.yaml", json.dumps({"messages": messages, "tests": tests}))


def questions(count):
    return [{"q": f"Question {n}?"} for n in range(count)]


def shared_system(project, cases, **options):
    messages = [{"role": "system", "content": prose(24_000)}, {"role": "user", "content": "<<q>>"}]
    write(project, messages, questions(cases), **options)
