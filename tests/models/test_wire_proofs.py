"""Requests fit the official SDKs' types, and mean what litellm's do but for listed differences."""

import asyncio
import copy
import itertools
import json
import re
import types
import typing
from collections.abc import Iterable, Sequence

import pytest
import typing_extensions
from hypothesis import given
from hypothesis import strategies as st

from llmeval.config.settings import finished
from llmeval.core.errors import ModelError
from llmeval.models import catalog, routing
from llmeval.models.base import CacheMark
from llmeval.models.providers import anthropic, gemini, openai_chat, openai_responses, via_litellm
from llmeval.models.requests import ChatRequest, Parameters
from tests.helpers.project import KEY

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = {"tools": [{"name": "look", "description": "Looks.", "parameters": CITY}]}
SCHEMA = {"structured_output": {"schema": CITY | {"additionalProperties": False}}}
LIMITED = {"max_tokens": 9000}
LOW = LIMITED | {"reasoning_effort": "low"}
PENALTIES = {"presence_penalty": 0.1, "frequency_penalty": 0.2}
SETTINGS = [
    ("claude-haiku-4-5", {}),
    ("claude-haiku-4-5", {"temperature": 0, "top_k": 3, "stop": ["x"]} | LIMITED),
    ("claude-haiku-4-5", {"top_p": 0.5} | TOOLS | SCHEMA),
    ("claude-haiku-4-5", LOW | TOOLS),
    ("claude-haiku-5-5", {"reasoning_effort": "none"}),
    ("claude-sonnet-5-5", {"reasoning_effort": "none"}),
    ("claude-sonnet-5-5", LOW | TOOLS | SCHEMA),
    ("gemini-2.5-flash-lite", {"reasoning_effort": "minimal", "seed": 1} | PENALTIES | TOOLS),
    ("gemini-3.5-flash", {"temperature": 0, "top_p": 0.5, "top_k": 3, "stop": ["x"]}),
    ("gemini-3.5-flash-lite", LOW | TOOLS | SCHEMA),
    ("gpt-6-luna", LOW | SCHEMA | {"seed": 1}),
    ("gpt-6-luna", {"reasoning_effort": "none", "temperature": 0, "top_p": 0.5} | TOOLS),
    ("gpt-6-luna", LOW | TOOLS | SCHEMA),
    ("openai/responses/gpt-6-luna", {"reasoning_effort": "none", "temperature": 0}),
    ("gpt-5.3-codex", LOW),
]
CALLS = [
    {"id": f"c{n}", "type": "function", "function": {"name": "look", "arguments": '{"city": "A"}'}}
    for n in (1, 2)
]
IMAGE = {"media_type": "image/png", "data": "AAAA"}
PLAIN = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "What is this?", "images": [IMAGE]},
    {"role": "assistant", "content": "A map."},
    {"role": "user", "content": "Rain?"},
]
WITH_CALLS = [
    *PLAIN,
    {"role": "assistant", "content": "I will look.", "tool_calls": CALLS},
    *({"role": "tool", "tool_call_id": f"c{n}", "content": f"wet {n}"} for n in (1, 2)),
]
EACH = pytest.mark.parametrize(("model", "settings"), SETTINGS)


def prepared(model, settings):
    settings = finished({"model": model} | settings, "test")
    route = routing.route(settings, "test", optional=())
    return route, ChatRequest(route.name, WITH_CALLS if settings.tools else PLAIN, route.parameters)


def fits(value, kind):
    """Whether data is of one of an SDK's types. Unlike pydantic, this refuses an unknown key."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if typing_extensions.is_typeddict(kind):
        fields = typing_extensions.get_type_hints(kind, include_extras=True)
        needed = {k for k, v in fields.items() if typing.get_origin(v) is typing.Required}
        if not isinstance(value, dict) or not needed <= value.keys() <= fields.keys():
            return False
        return all(fits(part, fields[key]) for key, part in value.items())
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, part) for part in parts)
    if origin in (typing.Required, typing.Annotated):
        return fits(value, parts[0])
    if origin is typing.Literal:
        return value in parts
    if origin in (list, Iterable, Sequence):
        return isinstance(value, list) and all(fits(item, parts[0]) for item in value)
    return isinstance(value, int | float if kind is float else origin or kind)


def fits_the_sdk(api, body):
    if api is gemini:
        from google.genai import types as google

        kinds = {
            "contents": google.Content,
            "systemInstruction": google.Content,
            "tools": google.Tool,
            "generationConfig": google.GenerationConfig,
        }
        try:
            for key, value in body.items():
                for item in value if isinstance(value, list) else [value]:
                    kinds[key].model_validate_json(json.dumps(item))
        except (KeyError, ValueError):
            return False
        return True
    if api is anthropic:
        from anthropic.types.message_create_params import MessageCreateParamsNonStreaming as Kind

        # The SDK speaks a later version of the API, which has dropped these.
        body = {k: v for k, v in body.items() if k not in ("temperature", "top_p", "top_k")}
    elif api is openai_responses:
        from openai.types.responses.response_create_params import (
            ResponseCreateParamsNonStreaming as Kind,
        )
    else:
        from openai.types.chat.completion_create_params import (
            CompletionCreateParamsNonStreaming as Kind,
        )
    return fits(body, Kind)


@EACH
def test_a_request_fits_the_official_sdks_types(model, settings):
    route, request = prepared(model, settings)
    body = route.api.encode(request)
    assert fits_the_sdk(route.api, body)
    misspelt = json.loads(json.dumps(body).replace('"role"', '"rule"', 1))
    assert not fits_the_sdk(route.api, misspelt)


def as_ours_anthropic(body):
    if output := body.pop("output_format", None):  # the name from before it left beta
        body.setdefault("output_config", {})["format"] = output
    for tool in body.get("tools", ()):
        assert tool.pop("type") == "custom"  # the default
    return body


def as_ours_gemini(body):
    body = json.loads(re.sub(r'"\w+":', lambda key: camel(key[0]), json.dumps(body)))
    for tool in body.get("tools", ()):
        for function in tool["functionDeclarations"]:  # the field that takes any JSON Schema
            function["parametersJsonSchema"] = function.pop("parameters")
    for content in body["contents"]:
        for part in content["parts"]:
            if result := part.get("functionResponse"):  # the key that Google's SDK documents
                result["response"] = {"output": result["response"]["content"]}
    return body


def camel(name):
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)


def as_ours_responses(body):
    body["store"] = False  # as on Chat Completions
    if "tools" in body:
        body["include"] = ["reasoning.encrypted_content"]  # to send back, as nothing is stored
        body["tools"] = [tool | {"strict": False} for tool in body["tools"]]
    if instructions := body.pop("instructions", None):  # it stays a message, where it was written
        body["input"].insert(0, {"role": "system", "content": instructions})
    for item in body["input"]:  # the short form of the same
        if "role" in item:
            item.pop("type", None)
        for key in item.keys() & {"content", "output"}:
            if isinstance(item[key], list) and len(item[key]) == 1:
                item[key] = item[key][0]["text"]
    return body


DIFFERENCES = {
    anthropic: as_ours_anthropic,
    gemini: as_ours_gemini,
    openai_responses: as_ours_responses,
    openai_chat: lambda body: body,
}


@EACH
def test_a_request_means_what_litellms_does(server, model, settings):
    route, request = prepared(model, settings)
    model_settings = finished({"model": model} | settings, "test")

    async def through_litellm():
        provider = via_litellm.ViaLitellm(route.provider, route.base, KEY, model_settings)
        try:
            return await provider.send(request)
        finally:
            await provider.close()

    assert asyncio.run(through_litellm())
    (theirs,) = server.requests
    assert server.url + theirs.path == route.api.base_url(route.base) + route.api.path(route.name)
    assert route.api.encode(request) == DIFFERENCES[route.api](theirs.body)


def test_a_judges_temperature_is_kept_for_the_same_models_as_by_litellm():
    """It is part of the judge's identity."""
    checked = 0
    for provider, listed in itertools.product(("openai", "anthropic", "gemini"), catalog.table()):
        name = listed.removeprefix(f"{provider}/")
        known = catalog.entry(provider, name) if "/" not in name else {}
        steady = Parameters(sampling={"temperature": 0})
        api = known and routing._api(provider, name, steady, routing.OPENAI)
        if api and not known.get("supports_reasoning"):
            ours, theirs = api.refusal(name, steady), via_litellm.refusal(provider, name, steady)
            assert (name, bool(ours)) == (name, bool(theirs))
            checked += 1
    assert checked > 20


def test_claude_is_told_the_rules_that_it_cannot_enforce():
    score = {"type": "integer", "minimum": 1, "description": "A grade."}
    schema = {"type": "object", "properties": {"minimum": {"oneOf": [score, {"type": "null"}]}}}
    route, request = prepared("claude-haiku-4-5", {"structured_output": {"schema": schema}})
    told = {"type": "integer", "description": "A grade. (minimum: 1)"}
    assert route.api.encode(request)["output_config"]["format"]["schema"] == {
        "type": "object",
        "properties": {"minimum": {"anyOf": [told, {"type": "null"}]}},
        "additionalProperties": False,
    }


WORDS = ["type", "text", "content", "parts", "candidates", "choices", "message", "output", "usage"]
WORDS += ["tool_use", "tool_calls", "functionCall", "function_call", "name", "id", "stop", "cost"]
JSON = st.recursive(
    st.none() | st.integers(-1, 2) | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4)
    ),
    max_leaves=15,
)


@pytest.mark.parametrize("api", DIFFERENCES)
@given(JSON)
def test_any_body_gives_replies_or_a_model_error(api, value):
    for key in ("content", "candidates", "choices", "output"):
        try:
            replies = api.decode({key: [value]})
        except ModelError:
            continue
        assert replies
        assert all(isinstance(reply.text, str) for reply in replies)


@EACH
def test_encoding_changes_nothing_that_it_is_given(model, settings):
    route, request = prepared(model, settings)
    before = copy.deepcopy(request)
    assert route.api.encode(request) == route.api.encode(request)
    assert request == before


def test_a_marked_result_of_a_tool_fits_the_sdk_on_chat_completions():
    route, _ = prepared("gpt-6-luna", {"reasoning_effort": "none"} | TOOLS)
    marks = (CacheMark(len(WITH_CALLS) - 1, None),)
    body = route.api.encode(ChatRequest(route.name, WITH_CALLS, route.parameters, 1, marks))
    marked = {"type": "text", "text": "wet 2", "prompt_cache_breakpoint": {"mode": "explicit"}}
    assert [message["content"] for message in body["messages"][-2:]] == ["wet 1", [marked]]
    assert route.caching.unmarked_role is None and fits_the_sdk(openai_chat, body)
