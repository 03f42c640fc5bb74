"""Runs `llmeval race`, and finds what it paid for twice."""

from collections import Counter


def race(project, *arguments, code=0):
    outcome = project("race", *arguments, "--format", "json")
    assert outcome.code == code, outcome.text
    return outcome.json


def repeats(server):
    return [text for text, n in Counter(asked.prompt for asked in server.requests).items() if n > 1]
