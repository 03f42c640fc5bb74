"""Answers questions about a tool library from its handbook. Put your own pipeline here."""

import math
import re
from pathlib import Path

import llmeval

HANDBOOK = Path(__file__).parent / "handbook"
PASSAGES = {path.stem: path.read_text("utf-8").strip() for path in sorted(HANDBOOK.glob("*.txt"))}


def words(text: str) -> set[str]:
    """The words of a text, without short ones and common endings."""
    return {re.sub(r"(ed|s)$", "", word) for word in re.findall(r"\w{3,}", text.lower())}


def match(question: str, text: str) -> float:
    """How many words they share. One that few passages have counts for more."""
    return sum(
        math.log(1 + len(PASSAGES) / sum(word in words(passage) for passage in PASSAGES.values()))
        for word in words(question) & words(text)
    )


def search(question: str, top_k: int) -> list[dict[str, str]]:
    """The best passages, best first."""
    ranked = sorted(PASSAGES, key=lambda name: -match(question, PASSAGES[name]))
    return [{"id": name, "text": PASSAGES[name]} for name in ranked[:top_k]]


def answer(call: llmeval.Call) -> llmeval.Reply:
    """Quotes the retrieved sentence that fits best.

    To have a model write the answer, use `llmeval.ask(prompt, model=...).text` for `text`.
    """
    question = call.input["question"]
    found = search(question, call.input["top_k"])
    sentences = [s for passage in found for s in re.split(r"(?<=\.) ", passage["text"])]
    text = max(sentences, key=lambda s: match(question, s), default="I do not know.")
    return llmeval.Reply(text, context=found)
