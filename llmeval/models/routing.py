"""Works out from a model's name its provider and route, and checks them before any call."""

import os
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from llmeval.core import keys, other_tools, secrets
from llmeval.core.errors import ConfigError, shown
from llmeval.core.jsontext import digest, dumps
from llmeval.core.settings import SAMPLING, ModelSettings
from llmeval.core.types import Data
from llmeval.models import cache_marks, catalog, credentials, surcharges
from llmeval.models.base import Caching
from llmeval.models.providers import (
    anthropic,
    gemini,
    openai_chat,
    openai_models,
    openai_responses,
    via_litellm,
)
from llmeval.models.providers.direct import Api
from llmeval.models.requests import Parameters

OPENAI = openai_chat.OPENAI

# Providers that document a parameter for several samples, with the most that they allow.
_GROUPS = {"openai": 128, "azure": 128, "hosted_vllm": 128, "gemini": 8, "vertex_ai": 8}
_SHORTEST_CACHED = {"gemini": 4096}  # tokens, where the table does not say
_GPT_ABILITIES = "reasoning", "function_calling", "system_messages"
_COMPATIBLE = ("openai", "hosted_vllm")
_OPENAI_FAMILY = re.compile(r"(ft:)?(gpt-[3-9]|o\d|chatgpt|responses/|chat_completions/)|.*gpt-5")
_SET_ELSEWHERE = ("model", "messages", "n", "stream", "api_base", "api_key", "timeout", *SAMPLING)
_UNSAFE_EXTRAS = ("drop_params", "additional_drop_params", "num_retries", "max_retries")


class Route(Data, frozen=True, kw_only=True):
    """How one model, with its parameters, is reached."""

    provider: str
    name: str
    base: str | None
    parameters: Parameters
    api: Api | None
    """The format in which llmeval speaks to the provider itself; None if litellm does."""
    group: int

    @property
    def direct(self) -> bool:
        return self.api is not None

    @property
    def identity(self) -> str:
        """The hash of all this that determines a reply, which is the same on either route."""
        form = self.parameters.hashed_form()
        # Format 1 hashed this one kind of request with its limit under OpenAI's name for it.
        known = catalog.entry(self.provider, self.name)
        plain_gpt = self.provider == "openai" and self.name.startswith("g")
        if (
            plain_gpt
            and all(known.get(f"supports_{ability}") for ability in _GPT_ABILITIES)
            and known.get("mode") == "chat"
            and "max_tokens" in form
            and form.keys() <= {"max_tokens", "seed", "response_format"}
        ):
            form["max_completion_tokens"] = form.pop("max_tokens")
        return keys.hosted_model_key(self.provider, self.base, self.name, form)

    @property
    def billing(self) -> dict[str, Any]:
        """The table's entry with the prices that these requests pay."""
        listed = catalog.billing_entry(self.provider, self.name)
        known = surcharges.included(listed, self.base, self.parameters.extra)
        if cache_marks.last_an_hour(self.parameters):
            return catalog.with_writes_for_an_hour(known)
        return known

    @property
    def caching(self) -> Caching | None:
        """None unless the model caches prompts, and it is for llmeval to say which."""
        known, parameters = self.billing, self.parameters
        if not known.get("supports_prompt_caching") or cache_marks.are_set_by_user(parameters):
            return None
        if not (self.direct or self._litellm_carries_marks()):
            return None
        # These stand before the messages, or change how a provider renders them.
        head = parameters.tools, parameters.schema, parameters.sampling.get("reasoning_effort")
        usual = _SHORTEST_CACHED.get(self.provider, 1024)
        # Responses has no mark for a reply. litellm moves one, or trims the text before it.
        marks_replies = self.direct and self.api is not openai_responses
        return Caching(
            scope=digest((self.provider, self.base, self.name, head, parameters.extra)),
            shortest=int(known.get("prompt_cache_min_tokens") or usual),
            token_price=known.get("input_cost_per_token") or 0,
            unmarked_role=None if marks_replies else "assistant",
            works_in_batches=self.provider == "anthropic",
            tools_size=len(dumps(parameters.tools)) if parameters.tools else 0,
        )

    def _litellm_carries_marks(self) -> bool:
        if self.provider != "openai":
            return via_litellm.is_claude(self.provider, self.name)
        # For Responses, litellm puts a system prompt in another place once it has a mark.
        is_chat = not _needs_responses(self.provider, self.name, self.parameters, self.base)
        return is_chat and cache_marks.openai_takes(self.name)

    @property
    def lowest_limit(self) -> int:
        """The lowest limit on a reply's tokens that the provider takes."""
        thinking = self.parameters.extra.get("thinking")
        if isinstance(thinking, dict) and isinstance(thinking.get("budget_tokens"), int):
            return int(thinking["budget_tokens"]) + 1
        if self.api:
            return self.api.lowest_limit(self.name, self.parameters)
        if _needs_responses(self.provider, self.name, self.parameters, self.base):
            return openai_responses.lowest_limit(self.name, self.parameters)
        if not (effort := self.parameters.sampling.get("reasoning_effort")):
            return 1
        return via_litellm.thinking_tokens(self.provider, self.name, effort) + 1


def split(model: str, where: str = "model") -> tuple[str, str]:
    """The provider and the model's own name, from `provider/name`, `provider:name` or `name`."""
    other_tools.refuse_model(model, where)
    match = re.match(r"(\w+)([/:])(.+)", model)
    if match and match[1] in (*_COMPATIBLE, "local", "python"):
        return match[1], match[3]
    if match and match[1] == "google":
        return "gemini", match[3]
    if match and match[1] in ("anthropic", "gemini") and catalog.entry(match[1], match[3]):
        return match[1], match[3]
    provider = catalog.entry("", model).get("litellm_provider")
    if provider in ("openai", "anthropic") and "/" not in model:
        return provider, model
    if model.startswith("gemini-"):  # litellm would send it to Vertex AI, which takes no API key
        return "gemini", model
    if match and match[2] == ":" and via_litellm.is_provider(match[1]):
        model = f"{match[1]}/{match[3]}"
    return via_litellm.provider_of(model, where)


def route(settings: ModelSettings, where: str, optional: Collection[str]) -> Route:
    """Raises ConfigError for a parameter that would not arrive, unless that one is `optional`."""
    provider, name = split(settings.model, where)
    known = catalog.entry(provider, name)
    base = base_url(settings, provider, where)
    parameters = checked_parameters(settings, where)
    if parameters.schema is not None and known and not known.get("supports_response_schema"):
        if "structured_output" not in optional:
            raise ConfigError(
                f'{where}: {settings.model} cannot take "structured_output". Ask for JSON in the '
                'prompt, and check it with the metric "json: {schema: ...}".'
            )
        parameters = parameters.without("structured_output")
    if base == OPENAI and "top_k" in parameters.sampling:
        raise ConfigError(f'{where}: OpenAI has no "top_k". Give it the value null for this model.')
    api = _api(provider, name, parameters, base)
    for setting in optional:
        if _refusal(api, provider, name, _only(parameters, setting), base):
            parameters = parameters.without(setting)
    if problem := _refusal(api, provider, name, parameters, base):
        raise ConfigError(
            f"{where}: {settings.model} cannot take these parameters: {problem}. Remove the "
            "setting, or give it the value null for this model."
        )
    if api and provider == "openai" and known.get("supports_reasoning"):
        parameters = replace(parameters, limit_name="max_completion_tokens")
    one_sample = known.get("mode", "chat") != "chat"
    one_sample |= _needs_responses(provider, name, parameters, base)
    return Route(
        provider=provider,
        name=name,
        base=base,
        parameters=parameters,
        api=api,
        group=1 if one_sample else _GROUPS.get(provider, 1),
    )


def _refusal(
    api: Api | None, provider: str, name: str, parameters: Parameters, base: str | None
) -> str | None:
    """Why these parameters would not all reach the model."""
    if provider == "hosted_vllm" and api:  # whatever its name, the model is not OpenAI's
        return None
    if api:
        return api.refusal(name, parameters)
    # litellm's own check does not know of its switch to this API, which drops what it lacks.
    if _needs_responses(provider, name, parameters, base) and (
        problem := openai_responses.refusal(name, parameters)
    ):
        return problem
    return via_litellm.refusal(provider, name, parameters)


def _only(parameters: Parameters, setting: str) -> Parameters:
    if setting == "structured_output":
        return Parameters(schema=parameters.schema, strict=parameters.strict)
    return Parameters(sampling={k: v for k, v in parameters.sampling.items() if k == setting})


def checked_parameters(settings: ModelSettings, where: str) -> Parameters:
    """A request's parameters, unless `extra` would undo what llmeval promises about them."""
    for key in settings.extra:
        if key in _SET_ELSEWHERE or key in _UNSAFE_EXTRAS:
            own = key in ModelSettings.__struct_fields__
            fix = f'Use the setting "{key}".' if own else "Remove it."
            raise ConfigError(f'{where}: "extra" may not hold "{key}". {fix}')
    return Parameters.of(settings)


def _api(provider: str, name: str, parameters: Parameters, base: str | None) -> Api | None:
    """The format to send a request in; None if that takes litellm's knowledge."""
    if parameters.extra:
        return None
    if provider == "anthropic":
        return anthropic if anthropic.covers(name, parameters) else None
    if provider == "gemini":
        return gemini if gemini.covers(name, parameters) else None
    if provider == "hosted_vllm":
        return None if parameters.tools else openai_chat
    if provider != "openai":
        return None
    known = catalog.entry(provider, name)
    if not known:
        return openai_chat if base != OPENAI and not _OPENAI_FAMILY.match(name) else None
    if _needs_responses(provider, name, parameters, base):
        return None if parameters.has_provider_tools else openai_responses
    if not known.get("supports_function_calling") or "-search" in name:
        return None
    if known.get("supports_reasoning") and parameters.has_provider_tools:
        return None
    return openai_chat if known["mode"] == "chat" else None


def _needs_responses(provider: str, name: str, parameters: Parameters, base: str | None) -> bool:
    if provider not in ("openai", "azure"):
        return False
    at_openai = provider == "azure" or credentials.is_openai(base)
    return openai_models.needs_responses(name, parameters, at_openai=at_openai)


def endpoint(name: str, base: str | None) -> str:
    """`ModelInfo.endpoint`. Providers limit each model apart, but a server has one capacity."""
    return name if base in (None, OPENAI) else secrets.masked_url(str(base))


def base_url(settings: ModelSettings, provider: str, where: str) -> str | None:
    """The URL that a model's requests go to; None for its provider's usual one."""
    names = credentials.base_variables(provider)
    names += ["AZURE_OPENAI_ENDPOINT"] if provider == "azure" else []
    base = settings.api_base or next(filter(None, map(os.environ.get, names)), None)
    if not base:
        if provider == "hosted_vllm":
            raise ConfigError(f'{where}: {settings.model} needs the server\'s URL in "api_base".')
        return OPENAI if provider == "openai" else None
    hidden = secrets.masked_url(base := base.strip().rstrip("/"))
    try:
        parts = urlsplit(base)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(
            f'{where}: the endpoint is {shown(hidden)}, but "api_base" must be a URL such as '
            '"http://localhost:8000/v1".'
        )
    return base.removesuffix("/chat/completions") if provider in _COMPATIBLE else base
