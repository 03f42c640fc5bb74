"""Reproduces the figures in docs/review.md, through the command line.

    python benchmarks/review.py DATA [--model NAME] [--history N] [--pending N] [--no-model]

DATA holds llm_rubric/dialogues.jsonl (Hashemi et al. 2024) and cebab/ratings.jsonl (Abraham et
al. 2022), in the shapes that docs/review.md gives. Only the last part calls a model.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

RECORDED_JUDGE = """
from llmeval import Grade

def recorded_judge(sample):
    return Grade(sample.input["judge"], min=1, max=4)
"""


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def llmeval(root, *arguments):
    command = [sys.executable, "-m", "llmeval", *arguments, "--path", str(root)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode == 2:
        sys.exit(2)
    return json.loads(done.stdout) if "json" in arguments else None


def replay(root, prompt, metric, cases, reviews, scale, **settings):
    """A run of recorded replies, with reviews."""
    (root / "prompts").mkdir()
    settings |= {"model": "recorded", "dataset": write(root / "cases.jsonl", cases)}
    (root / "llmeval.yaml").write_text(json.dumps(settings))
    (root / "prompts/p.yaml").write_text(json.dumps(prompt | {"tests": {"metrics": [metric]}}))
    llmeval(root, "run")
    llmeval(root, "review", "import", write(root / "reviews.jsonl", reviews), "--scale", scale)


def llm_rubric(root, rows, question="Q0"):
    """Agreement of the set's recorded judge with its raters, and suggestions made from it."""
    rows = [row for row in rows if row["human"][question]]  # 0 means that it does not apply
    cases = []
    for row in rows:
        chances = row["judge_probs"][question]
        judge = sum(score * p for score, p in enumerate(chances, 1)) / sum(chances)
        *history, last = row["messages"]
        cases.append(
            {"id": row["id"], "history": history, "output": last["content"], "judge": judge}
        )
    reviews = [
        {"case": r["id"], "reviewer": r["rater"], "score": r["human"][question]} for r in rows
    ]
    (root / "metrics.py").write_text(RECORDED_JUDGE)
    metric = {"python": "metrics.py:recorded_judge", "pass_at": 3}
    replay(root, {}, metric, cases, reviews, "1-4")
    found = llmeval(root, "review", "agreement", "--format", "json")
    figures = "n", "rmse", "pearson", "spearman", "kappa", "statement"
    return {name: found["metrics"][0][name] for name in figures} | {
        "held out": found["suggestions"]
    }


def cebab_by_peers(root, rows, history):
    """Suggestions for every rater, with the other raters' mean for a text in the judge's place."""
    cases, reviews = [], []
    for rater in sorted({name for row in rows for name in row["human"]}):
        shared = (row for row in rows if rater in row["human"] and len(row["human"]) > 1)
        own = list({row["group"]: row for row in shared}.values())
        for row in random.Random(0).sample(own, history):
            others = [stars for name, stars in row["human"].items() if name != rater]
            name = f"{row['id']}-{rater}"
            cases.append({"id": name, "output": name, "judge": statistics.mean(others)})
            reviews.append({"case": name, "reviewer": rater, "score": row["human"][rater]})
    (root / "metrics.py").write_text(RECORDED_JUDGE.replace("max=4", "max=5"))
    replay(root, {}, {"python": "metrics.py:recorded_judge", "pass_at": 3}, cases, reviews, "1-5")
    return llmeval(root, "review", "agreement", "--format", "json")["suggestions"]


def cebab(root, rows, model, history, pending):
    """Suggestions for the busiest rater, against ratings of theirs that llmeval never sees."""
    [(rater, _)] = Counter(name for row in rows for name in row["human"]).most_common(1)
    # Texts of one group are edits of one another, so only one of each is used.
    own = list({row["group"]: row for row in rows if rater in row["human"]}.values())
    chosen = random.Random(0).sample(own, history + pending)
    stars = {row["id"]: row["human"][rater] for row in chosen}
    cases = [{"id": row["id"], "output": row["text"]} for row in chosen]
    reviews = [{"case": id, "reviewer": rater, "score": stars[id]} for id in list(stars)[:history]]
    prompt = {"prompt": "Describe your restaurant visit. It is scored by the stars it implies."}
    replay(root, prompt, {"min_length": 1}, cases, reviews, "1-5", judge_model=model)
    made = llmeval(root, "review", "suggest", "--reviewer", rater, "--format", "json")
    past = [review["score"] for review in reviews]
    guesses = {
        "suggested": lambda row: row["suggested_score"],
        "raw judge": lambda row: row["judge_score"],
        "rater's mean": lambda row: int(statistics.mean(past) + 0.5),
        "rater's median": lambda row: statistics.median_low(past),
    }
    errors = {
        name: statistics.mean(abs(guess(row) - stars[row["case"]]) for row in made["suggestions"])
        for name, guess in guesses.items()
    }
    found = llmeval(root, "review", "agreement", "--format", "json")
    return {
        "rater": rater,
        "n": len(made["suggestions"]),
        "note": made["note"],
        "mean absolute error": errors,
        "judge's scores": Counter(row["judge_score"] for row in made["suggestions"]),
        "held out": [row for row in found["suggestions"] if row["name"] != "min_length"],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--history", type=int, default=20)
    parser.add_argument("--pending", type=int, default=20)
    parser.add_argument("--no-model", action="store_true", help="leave out the last part")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        dialogues = read(given.data / "llm_rubric/dialogues.jsonl")
        for question in sorted(dialogues[0]["human"]):
            with tempfile.TemporaryDirectory() as folder:
                found = llm_rubric(Path(folder), dialogues, question)
            print(json.dumps({f"llm_rubric, {question}": found}, indent=2), flush=True)
        ratings = read(given.data / "cebab/ratings.jsonl")
        for size in 20, 50:
            with tempfile.TemporaryDirectory() as folder:
                found = cebab_by_peers(Path(folder), ratings, size)
            print(json.dumps({f"cebab, {size} ratings each": found}, indent=2), flush=True)
        if given.no_model:
            sys.exit()
        result = cebab(Path(scratch), ratings, given.model, given.history, given.pending)
        print(json.dumps({"cebab": result}, indent=2))
