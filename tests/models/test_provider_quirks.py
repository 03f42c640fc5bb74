"""What providers do besides answering: bills, refusals, errors in odd places, and endings."""

import json
import os
import sys
from datetime import datetime

import pytest

from llmeval.models import catalog
from tests.helpers.project import KEY
from tests.helpers.standin import Raw, error

ROUTES = pytest.mark.parametrize("route", [[], ["extra.user=me"]], ids=["direct", "litellm"])
CLAUDE, GEMINI = "model=anthropic/claude-haiku-4-5", "model=gemini/gemini-3.5-flash"
LUNA = "model=openai/gpt-6-luna"


def completion(usage=(), choices=1, **fields):
    choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": "hi"}}
    counts = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    listed = [choice | {"index": index} for index in range(choices)]
    return Raw(200, {"model": "m", "choices": listed, "usage": counts | dict(usage)} | fields)


def cost(project, *arguments):
    project.prompt()
    assert project("run", *arguments).code == 0
    return project.variants()[0]["cost"]


@ROUTES
@pytest.mark.parametrize(
    ("usage", "wanted"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0}, 0),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0.25, "is_byok": True}, None),
        ({"cost": -1}, None),
    ],
)
def test_a_cost_that_the_server_reports(project, server, route, usage, wanted):
    server.script = lambda asked: completion(usage, choices=2)
    assert cost(project, "model=openai/mine", "n_tries=2", *route) == wanted


def test_the_users_own_price_counts_for_more(project, server):
    server.script = lambda asked: completion({"cost": 0.25})
    project.settings(prices={"openai/mine": {"input": 1000, "output": 0}})
    assert cost(project, "model=openai/mine") == 1


@pytest.mark.parametrize(
    ("asked", "billed", "factor"),
    [(None, "priority", 2), ("flex", "flex", 0.5), ("flex", None, 0.5), ("priority", "default", 1)],
)
def test_a_reply_costs_what_its_service_tier_does(project, server, asked, billed, factor):
    server.script = lambda asked: completion(service_tier=billed)
    known = catalog.entry("openai", "gpt-6-luna")
    standard = 1000 * known["input_cost_per_token"] + 100 * known["output_cost_per_token"]
    extra = [f"extra.service_tier={asked}"] if asked else []
    assert cost(project, LUNA, *extra) == pytest.approx(standard * factor)


@pytest.mark.parametrize("route", [[], ["extra.web_search_options={}"]], ids=["direct", "litellm"])
def test_what_geminis_search_found_is_not_output(project, server, route):
    candidate = {
        "content": {"role": "model", "parts": [{"text": "hi"}]},
        "finishReason": "STOP",
        "groundingMetadata": {"webSearchQueries": ["hi"]},
    }
    counts = {"prompt": 10, "candidates": 2, "thoughts": 5, "toolUsePrompt": 900, "total": 917}
    usage = {f"{name}TokenCount": count for name, count in counts.items()}
    server.script = lambda asked: Raw(200, {"candidates": [candidate], "usageMetadata": usage})
    paid = cost(project, GEMINI, *route)
    usage = project.rows()[0]["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (10, 7)
    assert (paid > 0.01) == bool(route)  # the search's own fee


REFUSED = {"type": "refusal", "category": "cyber", "explanation": "It asks for malware."}
HARM = {"category": "HARM_CATEGORY_HARASSMENT", "blocked": True}
UPSTREAM = {"message": "Provider returned error", "metadata": {"raw": '{"error": "Bad image"}'}}
MESSAGE = {"id": "1", "model": "m", "usage": {"input_tokens": 9, "output_tokens": 0}}
REFUSAL = Raw(200, MESSAGE | {"content": [], "stop_reason": "refusal", "stop_details": REFUSED})


@pytest.mark.parametrize(
    ("model", "raw", "shown"),
    [
        (CLAUDE, REFUSAL, "cyber; It asks for malware"),
        (f"{CLAUDE} extra.user=me", REFUSAL, "cyber; It asks for malware"),
        (
            GEMINI,
            Raw(200, {"candidates": [{"finishReason": "SAFETY", "safetyRatings": [HARM]}]}),
            "HARASSMENT",
        ),
        (GEMINI, Raw(200, {"promptFeedback": {"blockReason": "OTHER"}}), "prompt was blocked"),
        (LUNA, error(400, "To use function tools, use /v1/responses."), "openai/responses/NAME"),
        (LUNA, Raw(400, {"error": UPSTREAM}), "Provider returned error: Bad image"),
        (LUNA, Raw(200, {"error": UPSTREAM | {"code": 400}}), "Bad image"),
        (
            LUNA,
            Raw(200, {"choices": [{"message": {"content": "h"}, "error": UPSTREAM}]}),
            "Bad image",
        ),
    ],
)
def test_why_a_provider_refused_is_shown(project, server, model, raw, shown):
    server.script = lambda asked: raw
    project.prompt()
    assert (project("run", *model.split()).code, len(server.requests)) == (3, 1)
    assert shown in project.rows()[0]["error"]


@ROUTES
@pytest.mark.parametrize(
    "raw",
    [
        error(429, details={"error_code": "enforced_spend_limit_reached"}),
        error(429, headers={"x-should-retry": "false"}),
        error(500, headers={"x-should-retry": "false"}),
        error(200, code="context_length_exceeded"),
        error(200, "This model's maximum context length is 8192 tokens"),
        error(200, "the request exceeds the available context size", code=500),
        error(200, code=401),
        error(500, "prompt is too long: 300000 tokens"),
    ],
)
def test_what_cannot_pass_by_itself_is_not_retried(project, server, route, raw):
    server.script = lambda asked: raw
    project.prompt()
    assert (project("run", "retries=1", *route).code, len(server.requests)) == (3, 1)


@pytest.mark.parametrize("model", ["openai/alias", "azure/alias"])
@pytest.mark.parametrize("limit", ["max_tokens=50", "budget=1"])
def test_a_reasoning_model_under_another_name_is_corrected_once(project, server, model, limit):
    said = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    server.script = lambda asked: error(400, said) if "max_tokens" in asked.body else None
    os.environ |= {"AZURE_OPENAI_ENDPOINT": server.url, "AZURE_OPENAI_API_KEY": KEY}
    project.settings(prices={model: {"input": 1, "output": 1}})
    project.prompt(cases=[{"input": {"x": x}, "expected": x} for x in "abc"])
    assert project("run", f"model={model}", limit, "concurrency=1", "n_tries=2").code == 0
    assert ["max_completion_tokens" in asked.body for asked in server.requests] == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("azure/mine", "AZURE_OPENAI_ENDPOINT"),
        ("vertex_ai/gemini-3.5-flash", "pip install"),
        ("text-completion-inception/mercury", "OpenAI organisation"),
    ],
)
def test_a_provider_that_is_not_set_up_is_a_config_error(
    project, server, monkeypatch, model, advice
):
    monkeypatch.setitem(sys.modules, "google.auth", None)
    os.environ |= {"OPENAI_ORG_ID": "org-of-ours", "VERTEX_AI_API_BASE": server.url}
    project.prompt()
    elsewhere = [f"api_base={server.url}"] if "inception" in model else []
    ran = project("run", f"model={model}", *elsewhere)
    assert (ran.code, advice in ran.text, len(server.requests)) == (2, True, 0)


def test_ollama_gets_the_messages_as_written_and_a_cut_reply_is_seen(project, server):
    server.script = lambda asked: {"content": "hi", "finish_reason": "length"}
    system = {"role": "system", "content": "Be brief."}
    project.prompt(messages=[system])
    assert project("run", "model=ollama/llama3", f"api_base={server.url}").code == 3
    sent = [(message["role"], message["content"]) for message in server.requests[0].turns]
    assert sent == [("system", "Be brief."), ("user", "SAY hi")]
    assert "token limit" in project.rows()[0]["error"]


@pytest.mark.parametrize("route", [[], ["extra.metadata={}"]], ids=["direct", "litellm"])
@pytest.mark.parametrize(
    ("model", "takes"), [(CLAUDE, False), (GEMINI, False), ("model=claude-sonnet-5-5", True)]
)
def test_a_later_system_message_is_sent_as_written_or_refused(project, server, route, model, takes):
    messages = [{"role": "user", "content": "Hello"}, {"role": "system", "content": "Be brief."}]
    project.prompt(messages=[*messages, {"role": "assistant", "content": "Yes?"}])
    ran = project("run", model, *route)
    if takes:
        assert [turn["role"] for turn in server.requests[0].turns][:2] == ["user", "system"]
    else:
        assert (ran.code, len(server.requests)) == (3, 0)
        assert "no system message at this point" in ran.text


@pytest.mark.parametrize(
    ("model", "wanted"),
    [
        (CLAUDE, '"media_type": "image/webp"'),
        (GEMINI, '"mimeType": "image/webp"'),
        (LUNA, "data:image/webp;"),
    ],
)
def test_a_webp_image(project, server, model, wanted):
    project.write("a.webp", b"RIFF\0\0\0\0WEBPVP8 ")
    project.prompt(None, messages=[{"content": "SAY hi", "images": ["a.webp"]}])
    assert project("run", model).code == 0
    assert wanted in json.dumps(server.requests[0].body)


@pytest.mark.parametrize("role", ["model", "judge_model"])
@pytest.mark.parametrize(("days", "word"), [(-200, None), (-30, "ends"), (2, "ended")])
def test_a_model_near_its_end_gets_a_notice(project, role, days, word):
    end = catalog.entry("openai", "gpt-4o")["deprecation_date"]
    now = datetime.fromisoformat(end).timestamp() + days * 86400
    os.environ["SOURCE_DATE_EPOCH"] = str(int(now))
    project.settings(model="claude-haiku-4-5", judge_model="gpt-6-luna")
    project.prompt(metrics=[{"judge": "Polite."}])
    for flags in ([], ["--dry-run"]):
        ran = project("run", f"{role}=gpt-4o", *flags)
        assert (ran.code, ran.text.count(f"gpt-4o {word or 'end'}")) == (0, bool(word))
        assert (end in ran.text) == bool(word)


@pytest.mark.parametrize("model", ["gpt-6-luna", "claude-haiku-4-5", "gemini-3.5-flash-lite"])
def test_the_shipped_examples_suit_the_readmes_models(project, model):
    assert project("init", "demo").code == 0
    swept = ["--path", "demo", f"model={model}", f"judge_model={model}", "--dry-run"]
    assert project("run", *swept, "params=glob(*)").code == 0
    assert project("run", *swept, "reasoning_effort=low,medium,high").code == 0
