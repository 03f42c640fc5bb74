"""Reproduces the figures in docs/optimize.md.

    python benchmarks/optimize.py banking DATA [--model NAME] [--seed N]
    python benchmarks/optimize.py rewriting
    python benchmarks/optimize.py noise [--seeds N]

DATA holds clinc/banking8.jsonl: eight banking intents of CLINC150 (Larson et al. 2019), as rows of
`id`, `text`, `expected` and `tags`, which is train, val or test. Only `banking` calls a real model.
Each part exits 1 if it misses its target.
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import llmeval

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.helpers.standin import Standin

LOCAL_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
EXACT = {"exact_match": {"trim": True, "ignore_case": True}}


def optimized(system, rows, settings, **options):
    """Optimize a system message and the question `<<text>>`, in a project of their own."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "prompts").mkdir()
        (root / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (root / "llmeval.yaml").write_text(json.dumps(settings | {"dataset": "cases.jsonl"}))
        messages = [{"role": "system", "content": system}, {"content": "<<text>>"}]
        prompt = {"messages": messages, "tests": {"metrics": [EXACT]}}
        (root / "prompts/p.yaml").write_text(json.dumps(prompt))
        return llmeval.optimize_prompt(["prompts=p"], path=root, **options)


def show(found):
    for tried in found.candidates:
        print(f"  {tried.label}: {tried.pass_rate:.0%} of {tried.cases}, {tried.examples} examples")
    if found.interval is None:
        print(found.outcome, found.reason)
        return
    low, high = (100 * end for end in found.interval)
    print(
        f"{found.outcome}: {found.before:.1%} to {found.after:.1%} on {found.test_cases} test "
        f"cases (95% interval of the gain {low:.0f} to {high:.0f}), in {found.calls} calls"
    )


def banking(arguments):
    """Target: at least 60% on the test cases, within 400 calls."""
    lines = (arguments.data / "clinc/banking8.jsonl").read_bytes().splitlines()
    rows = [json.loads(line) for line in lines]
    labels = ", ".join(sorted({row["expected"] for row in rows}))
    system = f"Classify the customer's message as one of: {labels}. Reply with the label only."
    settings = {"model": arguments.model, "temperature": 0, "max_tokens": 12}
    found = optimized(system, rows, settings | {"sample_seed": arguments.seed}, max_calls=400)
    show(found)
    return found and found.after >= 0.6 and found.calls <= 400


def on_standin(server):
    url = f"{server.url}/v1"
    return {"model": "openai/subject", "judge_model": "openai/rewriter", "api_base": url}


def rewriting(_):
    """A scripted subject obeys one rule, which a scripted rewriter reads off the feedback."""

    def script(asked):
        if asked.body["model"] == "rewriter":
            rule = " Use capitals." if '"expected": "WORD' in asked.prompt else ""
            return f"<new_message>Repeat the word.{rule}</new_message>"
        return f"{asked.prompt.upper()}!" if "capitals" in asked.turns[0]["content"] else "?"

    server = Standin().start()
    server.script = script
    rows = [{"text": f"word{n}", "expected": f"WORD{n}!"} for n in range(60)]
    found = optimized("Repeat the word.", rows, on_standin(server), search="instructions")
    server.stop()
    show(found)
    return found


def noise(arguments):
    """Every reply is right by the toss of a coin. Target: a gain is claimed at most 8% of times."""

    def script(asked):
        coin = random.Random(f"{seed} {asked.turns}")
        if asked.body["model"] == "rewriter":
            return f"<new_message>Answer with care, in manner {coin.random()}.</new_message>"
        return coin.choice(["yes", "no"])

    server = Standin(keep=1).start()
    server.script = script
    rows = [{"text": f"question {n}", "expected": ("yes", "no")[n % 2]} for n in range(150)]
    outcomes, most = Counter(), 0
    for seed in range(arguments.seeds):
        found = optimized(
            "Answer.", rows, on_standin(server) | {"sample_seed": seed}, max_calls=400
        )
        outcomes[found.outcome] += 1
        most = max(most, found.calls)
    server.stop()
    print(f"A gain was claimed {outcomes['better']} times in {arguments.seeds}: {dict(outcomes)}")
    print(f"The most calls: {most} of 400")
    return outcomes["better"] <= 0.08 * arguments.seeds and most <= 400


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = parser.add_subparsers(required=True)
    for function in banking, rewriting, noise:
        part = parts.add_parser(function.__name__, help=function.__doc__.replace("%", "%%"))
        part.set_defaults(function=function)
    parts.choices["banking"].add_argument("data", type=Path)
    parts.choices["banking"].add_argument("--model", default=LOCAL_MODEL)
    parts.choices["banking"].add_argument("--seed", type=int, default=0)
    parts.choices["noise"].add_argument("--seeds", type=int, default=100)
    arguments = parser.parse_args()
    sys.exit(0 if arguments.function(arguments) else 1)


if __name__ == "__main__":
    main()
