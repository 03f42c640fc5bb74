"""Runs a project with `batch=true` against a `BatchServer`."""

import os
from collections import Counter

import pytest

from llmeval.engine import batch_jobs
from tests.helpers.batches import BatchServer

GPT, CLAUDE = "openai/gpt-6-luna", "anthropic/claude-haiku-4-5"
GEMINI = "gemini/gemini-3.5-flash-lite"
each_provider = pytest.mark.parametrize("model", [GPT, CLAUDE, GEMINI])


def serving(server, monkeypatch):
    """The fixture of a server that every provider's requests go to."""
    api = BatchServer()
    os.environ["OPENAI_BASE_URL"] = f"{api.url}/v1"
    os.environ["ANTHROPIC_API_BASE"] = api.url
    os.environ["GEMINI_API_BASE"] = f"{api.url}/v1beta"
    monkeypatch.setattr(batch_jobs, "FIRST_POLL", 0.005)
    monkeypatch.setattr(batch_jobs, "ARRIVAL", 0.05)
    yield api
    api.stop()


def run(project, model, *more):
    return project("run", f"model={model}", "batch=true", *more)


def latest(project):
    return project("report", "--format", "json").json["runs"][-1]


def statuses(project):
    return Counter(row["status"] for row in project.rows())
