"""Works out from a model's name its provider and route, and checks them before any call."""

import os
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

from llmeval.core import keys, secrets
from llmeval.core.errors import ConfigError, shown
from llmeval.core.settings import SAMPLING, ModelSettings
from llmeval.core.types import Data
from llmeval.models import catalog, credentials
from llmeval.models.providers import via_litellm
from llmeval.models.requests import Parameters

OPENAI = "https://api.openai.com/v1"

# Providers that document a parameter for several samples, with the most that they allow.
_GROUPS = {"openai": 128, "azure": 128, "hosted_vllm": 128, "gemini": 8, "vertex_ai": 8}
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
    direct: bool
    """Whether llmeval speaks to the provider itself, and not through litellm."""
    group: int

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
    def lowest_limit(self) -> int:
        """The lowest limit on a reply's tokens that the provider takes."""
        effort = self.parameters.sampling.get("reasoning_effort")
        if self.direct or not effort:
            return 1
        return via_litellm.thinking_tokens(self.provider, self.name, effort) + 1


def split(model: str, where: str = "model") -> tuple[str, str]:
    """The provider and the model's own name, from `openai/gpt-4o`, `openai:gpt-4o` or `gpt-4o`."""
    match = re.match(r"(\w+)([/:])(.+)", model)
    if match and match[1] in (*_COMPATIBLE, "local", "python"):
        return match[1], match[3]
    if match and match[1] == "google":
        return "gemini", match[3]
    if catalog.entry("", model).get("litellm_provider") == "openai":
        return "openai", model
    if model.startswith("gemini-"):  # litellm would send it to Vertex AI, which takes no API key
        return "gemini", model
    if match and match[2] == ":" and via_litellm.is_provider(match[1]):
        model = f"{match[1]}/{match[3]}"
    return via_litellm.provider_of(model, where)


def route(settings: ModelSettings, where: str, optional: Collection[str]) -> Route:
    """Raises ConfigError for a parameter that would not arrive, unless that one is `optional`."""
    provider, name = split(settings.model, where)
    known = catalog.entry(provider, name)
    base = _base(settings, provider, where)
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
    direct = _is_plain(provider, name, known, settings, base)
    if not direct:
        for setting in optional:
            if via_litellm.refusal(provider, name, _only(parameters, setting)):
                parameters = parameters.without(setting)
        if problem := via_litellm.refusal(provider, name, parameters):
            raise ConfigError(
                f"{where}: {settings.model} cannot take these parameters: {problem}. Remove the "
                "setting, or give it the value null for this model."
            )
    return Route(
        provider=provider,
        name=name,
        base=base,
        parameters=parameters,
        direct=direct,
        group=_GROUPS.get(provider, 1) if known.get("mode", "chat") == "chat" else 1,
    )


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


def _is_plain(
    provider: str, name: str, known: dict[str, Any], settings: ModelSettings, base: str | None
) -> bool:
    """Whether the table shows that litellm would pass the request on as it is."""
    if provider not in _COMPATIBLE or settings.extra or not base:
        return False
    if provider == "hosted_vllm":
        return not settings.tools
    if not known:
        return base != OPENAI and not _OPENAI_FAMILY.match(name)
    if known["mode"] != "chat" or not known.get("supports_function_calling"):
        return False
    if known.get("supports_reasoning"):
        rewritten = settings.tools or not known.get("supports_system_messages") or name[0] != "g"
        return not rewritten and settings.sampling.keys() <= {"max_tokens", "seed"}
    return settings.reasoning_effort is None and "gpt-5" not in name


def _base(settings: ModelSettings, provider: str, where: str) -> str | None:
    names = credentials.base_variables(provider)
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
