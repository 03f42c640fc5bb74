"""Sends requests through litellm, which translates them for each provider."""

import contextlib
import copy
import functools
import json
import logging
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from llmeval.core.errors import ConfigError, ModelError, shown, suggest
from llmeval.core.settings import ModelSettings
from llmeval.core.types import Reply
from llmeval.models import cache_marks, catalog, errors, messages
from llmeval.models.base import CacheMark
from llmeval.models.providers import openai_chat
from llmeval.models.requests import ChatRequest, Parameters

_OPENAI_HANDLERS = ("openai", "custom_openai", "aiohttp_openai", "text-completion-openai")

_ONE_SYSTEM_PROMPT = ("anthropic", "gemini", "vertex_ai", "vertex_ai_beta", "bedrock")
_CLAUDES_HOSTS = ("anthropic", "bedrock", "bedrock_mantle", "vertex_ai", "azure_ai", "openrouter")
# litellm's "ollama" joins the messages into one text in a template of its own.
_HANDLERS = {"ollama": "ollama_chat"}


def _litellm() -> Any:
    """litellm, set up so that it fetches nothing, reads no stray .env, and prints nothing."""
    # It reads some of these long after its import, when a test may have restored the environment.
    for name in ("OFFLINE_MODE", "LOCAL_MODEL_COST_MAP", "LOCAL_ANTHROPIC_BETA_HEADERS"):
        os.environ.setdefault(f"LITELLM_{name}", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    return _imported()


@functools.cache
def _imported() -> Any:
    import litellm

    litellm.suppress_debug_info = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    return litellm


def is_provider(name: str) -> bool:
    return name in _litellm().provider_list


def is_claude(provider: str, name: str) -> bool:
    """Whether a model is Claude, at a provider that litellm is known to carry its marks to."""
    return provider in _CLAUDES_HOSTS and "claude" in name


def provider_of(model: str, where: str) -> tuple[str, str]:
    """The provider that litellm picks for a name, and the name within that provider."""
    try:
        name, provider, _, _ = _litellm().get_llm_provider(model)
    except Exception:
        hint = suggest(model, catalog.table())
        if ".py:" in model or model.endswith(".gguf"):
            hint = f'Did you mean "{"python" if ".py:" in model else "local"}/{model}"?'
        raise ConfigError(
            f"{where} is {shown(model)}, which names no known model or provider. "
            + (hint if hint.startswith("Did") else 'Write it as "provider/name".')
        ) from None
    return provider, name


class Defaults(NamedTuple):
    """The URL and key that litellm finds for a provider by itself, where it tells."""

    base: str
    key: str
    borrows_key: bool
    """Whether it would send OpenAI's key for want of the provider's own."""


def defaults(provider: str, name: str) -> Defaults:
    litellm = _litellm()
    try:
        _, handler, key, base = litellm.get_llm_provider(f"{provider}/{name}")
    except Exception:
        handler, key, base = provider, None, None
    borrows = handler in (*litellm.openai_compatible_providers, *_OPENAI_HANDLERS)
    return Defaults(base or "", key or "", borrows)


def check_base(provider: str, base: str | None, where: str) -> None:
    """For OpenAI's format, litellm fails on a URL's credentials, and puts the path in its query."""
    parts = urlsplit(base or "")
    if provider == "openai" and ("@" in parts.netloc or parts.query):
        raise ConfigError(
            f'{where}: this model is called through litellm, so its "api_base" cannot hold '
            'credentials or a query. Send them in "extra.extra_headers", or remove "extra".'
        )


def missing_keys(model: str, api_base: str | None) -> list[str]:
    """The environment variables, any of which would hold the key that this model lacks."""
    missing = _litellm().validate_environment(model, api_base=api_base)["missing_keys"]
    return sorted(name for name in missing if name.endswith("_API_KEY"))


def _translated(provider: str, name: str, parameters: dict[str, Any]) -> Any:
    return _litellm().get_optional_params(
        model=name,
        custom_llm_provider=_HANDLERS.get(provider, provider),
        **copy.deepcopy(parameters),
    )


def thinking_tokens(provider: str, name: str, effort: str) -> int:
    """The tokens that an effort sets aside for reasoning, which a reply's limit must exceed."""
    thinking = _translated(provider, name, {"reasoning_effort": effort}).get("thinking") or {}
    return int(thinking.get("budget_tokens", 0))


def refusal(provider: str, name: str, given: Parameters) -> str | None:
    """Why these parameters would not all reach the provider. litellm drops some in silence."""
    encoded = openai_chat.encode_parameters(given)
    parameters = {key: value for key, value in encoded.items() if key not in given.extra}
    translated = functools.partial(_translated, provider, name)
    try:
        whole = translated(parameters)
    except _litellm().UnsupportedParamsError as error:
        text = str(error).removeprefix("litellm.UnsupportedParamsError: ")
        return re.split(r"\.? +(To drop|For proxy|Set `?litellm)|, for model", text)[0].rstrip(". ")
    except Exception as error:
        return str(error).partition("\n")[0]
    thinking = whole.get("thinking", {}).get("budget_tokens", 0)
    if thinking >= parameters.get("max_tokens", thinking + 1):
        return f'"reasoning_effort" needs a "max_tokens" above {thinking:,}'
    for key in parameters:
        try:
            if translated({k: v for k, v in parameters.items() if k != key}) == whole:
                return f'"{key}" would be left out of the request'
        except _litellm().UnsupportedParamsError:  # another parameter depends on this one
            continue
    return None


class _TruthyZero(int):
    """For embeddings, litellm takes a false `max_retries` for none given, and retries twice."""

    def __bool__(self) -> bool:
        return True


class ViaLitellm:
    """Calls one provider's models. The user's own headers win over `headers`."""

    def __init__(
        self,
        provider: str,
        base: str | None,
        key: str,
        settings: ModelSettings,
        headers: Mapping[str, str] = {},
    ) -> None:
        self._provider = _HANDLERS.get(provider, provider)
        self._key, self._headers = key, dict(headers)
        if "organization" in settings.extra:
            self._headers.pop("OpenAI-Organization", None)
        self._options: dict[str, Any] = {
            "api_base": base,
            "api_key": key or None,
            "max_retries": 0,
            "timeout": settings.timeout + 1,  # the caller's own limit comes first
        }
        self._complete = _litellm().acompletion

    async def send(self, request: ChatRequest) -> list[Reply]:
        self._refuse_rewriting(request)
        is_for_claude = request.cache_marks and is_claude(self._provider, request.model)
        body = _with_claudes_marks(request) if is_for_claude else openai_chat.encode(request)
        arguments = self._options | copy.deepcopy(body)  # litellm edits schemas and messages
        arguments["model"] = f"{self._provider}/{body['model']}"
        logged: dict[str, Any] = {}
        arguments["logger_fn"] = logged.update
        completion = self._completion(await self._call(self._complete, arguments))
        _restore_missing_endings(completion, logged.get("original_response"))
        return openai_chat.decode(completion)

    async def embed(self, model: str, text: str, extra: dict[str, Any]) -> tuple[Any, int | None]:
        """One text's vector as the provider gave it, and the tokens that it counted."""
        arguments = self._options | copy.deepcopy(extra) | {"model": model, "input": [text]}
        arguments["max_retries"] = _TruthyZero()
        response = await self._call(_litellm().aembedding, arguments)
        vectors = [item["embedding"] for item in response.data or ()]
        tokens = getattr(response.usage, "prompt_tokens", None)
        return vectors[0] if len(vectors) == 1 else vectors, tokens

    async def _call(self, function: Any, arguments: dict[str, Any]) -> Any:
        if self._headers:
            given = (arguments.get("headers") or {}) | (arguments.get("extra_headers") or {})
            named = {name.lower() for name in given}
            added = {k: v for k, v in self._headers.items() if k.lower() not in named}
            arguments["extra_headers"] = added | given
        try:
            return await function(**arguments)
        except Exception as error:
            raise _classified(error, self._key) from None

    def _refuse_rewriting(self, request: ChatRequest) -> None:
        """For these formats litellm would move a later system message, or make it a user's."""
        roles = [message["role"] in messages.SYSTEM_ROLES for message in request.messages]
        if self._provider not in _ONE_SYSTEM_PROMPT or roles == sorted(roles, reverse=True):
            return
        known = catalog.entry(self._provider, request.model)
        turns = [message["role"] for message in messages.split_system(request.messages)[1]]
        between_turns = all(
            before == "user" and after == "assistant"
            for before, role, after in zip(
                turns, turns[1:], [*turns[2:], "assistant"], strict=False
            )
            if role in messages.SYSTEM_ROLES
        )
        if not (known.get("supports_mid_conversation_system") and between_turns):
            raise messages.late_system_message(request.model)

    def _completion(self, response: Any) -> dict[str, Any]:
        completion: dict[str, Any] = response.model_dump(warnings=False)
        usage = completion.get("usage") or {}
        if self._provider.startswith(("gemini", "vertex_ai")):
            usage.pop("total_tokens", None)  # it includes what a search found, which is not output
        searches = (usage.get("prompt_tokens_details") or {}, usage.get("server_tool_use") or {})
        if not usage.get("cost") and any(part.get("web_search_requests") for part in searches):
            usage["cost"] = self._cost_with_fees(response)
        return completion

    def _cost_with_fees(self, response: Any) -> float | None:
        """Only litellm knows what a provider charges for each search."""
        try:
            return float(_litellm().completion_cost(response, custom_llm_provider=self._provider))
        except Exception:  # it has no price for the model
            return None

    async def close(self) -> None:
        """litellm keeps its clients and its logging task for good, tied to the closing loop."""
        from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER

        await GLOBAL_LOGGING_WORKER.flush()
        await _litellm().close_litellm_async_clients()
        _litellm().in_memory_llm_clients_cache.flush_cache()


def _with_claudes_marks(request: ChatRequest) -> dict[str, Any]:
    """A request's body, with Anthropic's cache marks in the places where litellm looks for them."""
    mark = cache_marks.ANTHROPIC
    body = openai_chat.encode_with_marks(request, mark)
    for message in body["messages"]:
        if message["role"] == "tool" and isinstance(message["content"], list):
            # Anthropic takes a mark on a tool's result, and not on the text inside it.
            message.update(mark, content=message["content"][0]["text"])
    if body.get("tools") and CacheMark(-1, None) in (request.cache_marks or ()):
        body["tools"] = [*body["tools"][:-1], body["tools"][-1] | mark]
    return body


def _restore_missing_endings(completion: dict[str, Any], received: Any) -> None:
    """litellm says "stop" for a choice that came without a finish reason."""
    with contextlib.suppress(*errors.MALFORMED):  # as for a provider with another format
        originals = json.loads(received)["choices"]
        for choice, sent in zip(completion["choices"], originals, strict=True):
            if "finish_reason" not in sent:
                del choice["finish_reason"]
            elif not sent["finish_reason"]:
                choice["finish_reason"] = None


def _classified(error: Exception, key: str) -> ModelError:
    """Go by what the server said, since litellm's exception types differ among providers."""
    chain: list[Any] = list(errors.causes(error))
    for cause in reversed(chain):
        if type(cause).__name__ == "HTTPStatusError":
            response = cause.response
            return errors.from_status(response.status_code, response.text, response.headers, key)
    if any(isinstance(cause, RecursionError) for cause in chain):
        return ModelError("the server's reply is nested too deeply.", billable=True)
    if known := errors.from_network(error):
        return known
    text = re.sub(r"^(litellm\.\w+: |\w+Error: |\w+Exception - )+", "", str(error))
    text = text.partition("\nTraceback")[0]
    status = getattr(error, "status_code", None)
    if status in (400, 401, 403, 404, 429):  # refused by litellm itself, or through an SDK
        return errors.from_status(status, text, {}, key)
    # Of an error within an HTTP 200, litellm keeps only the message and the code.
    said = f"{text} ({status})" if isinstance(status, str) else text
    code = None if status == 422 else str(status)  # 422 is its word for no code
    rebuilt = errors.no_completion({"error": {"message": said, "code": code}})
    return errors.no_completion(said) if rebuilt.fault == "transient" else rebuilt
