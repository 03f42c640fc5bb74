"""A loopback model server, and a project folder to run the command line in."""

import os
import signal
import sys

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from llmeval.core import secrets
from llmeval.usercode import hashing
from tests.helpers.project import KEY, Project
from tests.helpers.standin import Standin

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# For "pytest --hypothesis-profile exploring", which looks for new failures.
settings.register_profile("exploring", derandomize=False, max_examples=2_000)
# Hypothesis also draws the literals of whatever modules are loaded by then. That would make a
# seeded test's examples depend on the tests that ran before it.
providers.is_local_module_file = lambda path: False
# A shell starts a background job with Ctrl-C ignored, which the tests' processes would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """No test sees a real key or endpoint, or leaves behind its secrets or what a .env file set."""
    monkeypatch.setattr(secrets, "_known", secrets._Known())
    monkeypatch.setattr(hashing, "_set_by_code", {})
    before = dict(os.environ)
    for name in before:
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL", "_AUTH_TOKEN", "_OPENAI_ENDPOINT")):
            del os.environ[name]
    os.environ["COLUMNS"] = "80"
    os.environ["SOURCE_DATE_EPOCH"] = "1000000000"  # a date when no model had ended
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.fixture
def servers():
    """Starts further servers, with Standin's arguments."""
    started = []

    def start(ssl=None, **options):
        started.append(Standin(**options).start(ssl))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def server(servers, own_environment):
    """Where OpenAI, Anthropic and Gemini are, for this test."""
    server = servers()
    os.environ["OPENAI_BASE_URL"] = f"{server.url}/v1"
    os.environ["ANTHROPIC_API_BASE"] = os.environ["GEMINI_API_BASE"] = server.url
    for provider in ("OPENAI", "ANTHROPIC", "GEMINI"):
        os.environ[f"{provider}_API_KEY"] = KEY
    return server


@pytest.fixture
def project(tmp_path, monkeypatch, capsys, server):
    """The working directory: a project on `server`, with llmeval.yaml but no prompt yet."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Project(tmp_path, capsys)
