"""The names that llmeval uses although their packages do not promise to keep them.

pyproject.toml has an upper bound for each of these packages. Before raising one, run this.
"""

import inspect
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from llmeval.models import catalog
from llmeval.models.providers import via_litellm


def requirement_for(name):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    texts = [*project["dependencies"], *project["optional-dependencies"]["test"]]
    [requirement] = [found for found in map(Requirement, texts) if found.name == name]
    return requirement


@pytest.mark.parametrize(
    "name", ["litellm", "pytest", "opentelemetry-sdk", "hydra-core", "jmespath", "openpyxl"]
)
def test_the_package_has_an_upper_bound(name):
    assert any(clause.operator == "<" for clause in requirement_for(name).specifier)


def test_litellm_is_held_to_the_minor_version_that_these_tests_have_run_on():
    """It renames internals, and changes its table's keys, between minor versions."""
    tested = Version(metadata.version("litellm"))
    allowed = requirement_for("litellm").specifier
    assert tested in allowed and f"{tested.major}.{tested.minor + 1}" not in allowed


def test_pytest(request):
    from _pytest.skipping import Xfail, evaluate_skip_marks, evaluate_xfail_marks

    assert evaluate_skip_marks(request.node) is evaluate_xfail_marks(request.node) is None
    assert "run" in inspect.signature(Xfail).parameters
    assert request.session.isinitpath(Path("nowhere")) is False
    assert hasattr(request.session, "shouldfail") and hasattr(request.session, "shouldstop")


def test_hydra():
    from hydra._internal.config_repository import ConfigRepository
    from hydra._internal.defaults_list import create_defaults_list

    wanted = ["repo", "config_name", "overrides_list", "prepend_hydra", "skip_missing"]
    assert list(inspect.signature(create_defaults_list).parameters) == wanted
    reader = ConfigRepository._create_defaults_list
    assert list(inspect.signature(reader).parameters) == ["self", "config_path", "defaults"]


def test_litellm():
    litellm = via_litellm._litellm()
    from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER

    assert inspect.iscoroutinefunction(GLOBAL_LOGGING_WORKER.flush)
    assert inspect.iscoroutinefunction(litellm.close_litellm_async_clients)
    assert callable(litellm.in_memory_llm_clients_cache.flush_cache)
    assert "groq" in litellm.openai_compatible_providers and "groq" in litellm.provider_list
    assert via_litellm.thinking_tokens("anthropic", "claude-haiku-4-5", "low") > 0
    assert catalog.entry("openai", "gpt-4o")["input_cost_per_token"] > 0  # from its package's file


def test_opentelemetry():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import ProxyTracer

    assert TracerProvider().get_tracer("scope")._instrumentation_scope.name == "scope"
    assert isinstance(ProxyTracer._tracer, property)
    assert ProxyTracer("scope")._instrumenting_module_name == "scope"
