"""What the environment holds for a provider goes to that provider alone."""

import os

import pytest

from llmeval.config.settings import finished
from llmeval.models import credentials, routing
from tests.helpers.project import KEY
from tests.helpers.standin import error

ACCOUNT = {
    "OPENAI_ORGANIZATION": "org-of-ours",
    "OPENAI_ORG_ID": "org-of-ours",
    "OPENAI_PROJECT_ID": "proj-of-ours",
}
OTHER_KEYS = [
    "ANTHROPIC_AUTH_TOKEN",
    "AZURE_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "AZURE_AD_TOKEN",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "HOSTED_VLLM_API_KEY",
    "OR_API_KEY",
]
ROUTES = [
    ["model=openai/gpt-4o-mini"],
    ["model=openai/gpt-4o-mini", "extra.user=me"],
    ["model=hosted_vllm/qwen"],
    ["model=anthropic/claude-haiku-4-5"],
    ["model=gemini/gemini-2.5-flash"],
    ["model=azure/mine"],
    ["model=groq/mine"],
    ["model=openrouter/some/model"],
]


@pytest.fixture
def other(project, servers):
    """A server that no variable names, in a project whose environment is full of keys."""
    os.environ.update(ACCOUNT | dict.fromkeys(OTHER_KEYS, KEY))
    project.prompt()
    return servers()


def sent(server):
    assert server.requests
    return str([(asked.path, asked.headers, asked.body) for asked in server.requests])


@pytest.mark.parametrize("route", ROUTES, ids=" ".join)
def test_another_host_gets_nothing_and_its_401_says_to_set_api_key(project, other, route):
    os.environ["OPENAI_CUSTOM_HEADERS"] = "X-Team: team-of-ours"
    other.script = lambda asked: error(401, "who are you")
    ran = project("run", f"api_base={other.url}", *route)
    assert KEY not in sent(other)
    assert "of-ours" not in sent(other)
    assert 'Set "api_key"' in ran.text


@pytest.mark.parametrize("route", ROUTES, ids=" ".join)
def test_another_host_gets_the_key_that_it_is_given(project, other, route):
    project("run", f"api_base={other.url}", "api_key=given-4711", *route)
    assert "given-4711" in sent(other)
    assert KEY not in sent(other)
    assert "of-ours" not in sent(other)


@pytest.mark.parametrize("route", ROUTES[:2], ids=" ".join)
def test_the_host_in_the_base_url_variable_gets_all_of_it(project, server, other, route):
    assert project("run", f"api_base={server.url}/v2", *route).code == 0
    assert all(value in sent(server) for value in (KEY, *ACCOUNT.values()))


def test_a_judge_on_another_host_gets_no_key(project, server, other):
    judge = {"criteria": "safety", "pass_at": 3, "model": "openai/gpt-4o", "api_base": other.url}
    project.prompt(metrics=[{"judge": judge}])
    assert project("run").code == 0
    assert (KEY in sent(server), KEY in sent(other)) == (True, False)


def test_an_endpoint_in_extra_is_another_host_too(project, other):
    project("run", f"extra.base_url={other.url}")
    assert KEY not in sent(other)


@pytest.mark.parametrize("provider", ["lm_studio", "llamafile"])
def test_a_provider_without_a_key_does_not_borrow_openais(project, other, provider):
    os.environ[f"{provider.upper()}_API_BASE"] = other.url
    assert project("run", f"model={provider}/mine").code == 0
    assert KEY not in sent(other)
    assert "of-ours" not in sent(other)


def test_a_provider_that_signs_in_by_itself_is_refused_another_host(project, other):
    ran = project("run", "model=vertex_ai/gemini-2.5-flash", f"api_base={other.url}")
    assert (ran.code, "VERTEX_AI_API_BASE" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("model", "base", "own"),
    [
        ("openai/a", "https://api.openai.com/v1", True),
        ("openai/a", "https://EU.api.openai.com:443/v1", True),
        ("openai/a", "http://api.openai.com/v1", False),
        ("openai/a", "https://api.openai.com.example.com/v1", False),
        ("openai/a", "https://api.openai.com@example.com/v1", False),
        ("openai/a", "https://api.groq.com/openai/v1", False),
        ("groq/a", "https://api.groq.com/openai/v1", True),
        ("azure/a", "https://team.openai.azure.com", True),
        ("azure/a", "https://team.azurewebsites.net", False),
        ("anthropic/claude-haiku-4-5", "https://api.anthropic.com", True),
    ],
)
def test_which_hosts_are_a_providers_own(model, base, own):
    """Only the route is worked out: nothing is sent."""
    os.environ[f"{model.partition('/')[0].upper()}_API_KEY"] = KEY
    settings = finished({"model": model, "api_base": base}, "test")
    route = routing.route(settings, "test", optional=())
    access = credentials.find(settings, route.provider, route.name, route.base, "test")
    assert (access.key == KEY) == own
