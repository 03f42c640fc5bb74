"""Decides which key and account headers an endpoint is sent.

What the environment holds for a provider goes only to that provider's own host, or to the one in
its base-URL variable. Any other endpoint gets only what the settings give it.
"""

import importlib.util
import os
import re
from urllib.parse import urlsplit

from llmeval.core import secrets
from llmeval.core.errors import ConfigError
from llmeval.core.settings import ModelSettings
from llmeval.core.types import Data
from llmeval.models import catalog
from llmeval.models.errors import NO_KEY
from llmeval.models.providers import via_litellm

_AZURE = r".+\.(openai|cognitiveservices|services\.ai|models\.ai|api\.cognitive)\.(azure|microsoft)"
_GOOGLE = r"(.+[.-])?aiplatform(\..+)?\.googleapis\.com"
_AWS = r"(.+\.)?(bedrock|sagemaker)[\w-]*\.[\w-]+(\.vpce)?\.(amazonaws\.com|api\.aws)"
# Any other provider's host is the one that litellm calls by default.
_HOSTS = {
    "openai": r"(\w+\.)?api\.openai\.com",
    "anthropic": r"api\.anthropic\.com",
    "gemini": r"generativelanguage\.googleapis\.com",
    "openrouter": r"(\w+\.)?openrouter\.ai",
    "cohere_chat": r"api\.cohere\.(com|ai)",
    "ollama": r"ollama\.com",
    "ollama_chat": r"ollama\.com",
    "databricks": r".+\.(databricks\.com|azuredatabricks\.net)",
    "watsonx": r".+\.ml\.cloud\.ibm\.com",
    "azure": rf"{_AZURE}\.(com|us|cn)",
    "azure_ai": rf"{_AZURE}\.(com|us|cn)",
    "vertex_ai": _GOOGLE,
    "bedrock": _AWS,
    "sagemaker": _AWS,
}
_OTHER_BASE_VARIABLES = {
    "azure": ("AZURE_OPENAI_ENDPOINT",),
    "bedrock": ("AWS_BEDROCK_RUNTIME_ENDPOINT",),
    "ollama_chat": ("OLLAMA_API_BASE",),
}
_OTHER_KEY_VARIABLES = {"anthropic": "ANTHROPIC_AUTH_TOKEN", "gemini": "GOOGLE_API_KEY"}
_ENDPOINT_EXTRAS = ("base_url", "aws_bedrock_runtime_endpoint", "sagemaker_base_url")
_SIGNS_IN = re.compile(r"vertex_ai.*|sagemaker.*|watsonx.*|github_copilot|chatgpt|gigachat|oci|sap")
_KEYLESS = ("hosted_vllm", "ollama", "ollama_chat", "lm_studio", "llamafile")
_ACCOUNT_HEADERS = {
    "OPENAI_ORGANIZATION": "OpenAI-Organization",
    "OPENAI_ORG_ID": "OpenAI-Organization",
    "OPENAI_PROJECT_ID": "OpenAI-Project",
}


class Credentials(Data, frozen=True):
    """What one endpoint is sent. An empty `key` lets litellm find the provider's own.

    `headers` are OpenAI's account headers that the environment sets. Each is empty for an endpoint
    that may not have it, which stops the SDK beneath litellm from filling it in.
    """

    key: str = NO_KEY
    headers: dict[str, str] = {}
    bearer: bool = False
    """The key is a token from signing in, which Anthropic takes in another header."""


def base_variables(provider: str) -> list[str]:
    """The environment variables that can move a provider to another URL."""
    return [f"{provider.upper()}_BASE_URL", f"{provider.upper()}_API_BASE"]


def is_openai(base: str | None) -> bool:
    """Whether a URL is on OpenAI's own host."""
    return bool(re.fullmatch(_HOSTS["openai"], urlsplit(base or "").hostname or ""))


def find(
    settings: ModelSettings,
    provider: str,
    name: str,
    base: str | None,
    where: str,
    *,
    direct: bool = False,
) -> Credentials:
    """The credentials for one model at `base`. Raises ConfigError if it lacks a key.

    On a `direct` route there is no litellm to look for a provider's less usual variables.
    """
    endpoints = [base, *map(settings.extra.get, _ENDPOINT_EXTRAS)]
    own = all(_is_own(provider, name, str(url)) for url in endpoints if url)
    if not own and _signs_in(provider):
        raise ConfigError(
            f"{where}: {settings.model} signs in with this machine's credentials, which go only "
            f'to its own host. If they may go to "api_base", set {base_variables(provider)[1]} '
            "to that URL instead."
        )
    variable = f"{provider.upper()}_API_KEY"
    key = _given_key(settings, variable, where, own=own)
    if not key and own and direct and provider in _OTHER_KEY_VARIABLES:
        if key := _given_key(settings, _OTHER_KEY_VARIABLES[provider], where, own=own):
            return Credentials(key, bearer=provider == "anthropic")
        raise _no_key(settings, variable, where)
    if not key:
        key = _default_key(settings, provider, name, base, where) if own else NO_KEY
    headers = _account_headers(allowed=own and provider == "openai")
    _require_usable(settings, provider, base, where, withholds=bool(headers))
    return Credentials(key, headers)


def _require_usable(
    settings: ModelSettings, provider: str, base: str | None, where: str, *, withholds: bool
) -> None:
    """Raises ConfigError where litellm would fail in every try, or send what it may not."""
    if provider == "azure" and not (base or settings.extra.get("base_url")):
        problem = 'needs its URL. Set AZURE_OPENAI_ENDPOINT, or "api_base".'
    elif provider.startswith("vertex_ai") and not _is_installed("google.auth"):
        problem = 'signs in with Google\'s SDK. Run "pip install google-cloud-aiplatform".'
    elif provider == "text-completion-inception" and withholds:
        problem = (
            "would be sent your OpenAI organisation, project or custom headers. Write it as "
            '"inception/NAME", or unset those OPENAI_ variables.'
        )
    else:
        return
    raise ConfigError(f"{where}: {settings.model} {problem}")


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def _signs_in(provider: str) -> bool:
    """Whether litellm would sign in with what it finds on this machine, even if given a key."""
    if provider.startswith("azure"):
        return "AZURE_PASSWORD" in os.environ
    return bool(_SIGNS_IN.fullmatch(provider))


def _account_headers(*, allowed: bool) -> dict[str, str]:
    headers = {
        header: value
        for variable, header in _ACCOUNT_HEADERS.items()
        if (value := os.environ.get(variable, "").strip())
    }
    if allowed:
        return headers
    custom = re.findall(r"(?m)^\s*([\w-]+)\s*:", os.environ.get("OPENAI_CUSTOM_HEADERS", ""))
    return dict.fromkeys([*headers, *custom], "")


def _is_own(provider: str, name: str, url: str) -> bool:
    """Whether the URL is on the provider's host, or on the one in its base-URL variable."""
    origin = _origin(url)
    if origin is None:
        return False
    variables = (*base_variables(provider), *_OTHER_BASE_VARIABLES.get(provider, ()))
    if any(origin == _origin(os.environ.get(variable, "")) for variable in variables):
        return True
    if provider == "hosted_vllm":
        return False
    if provider not in _HOSTS:
        return origin == _origin(via_litellm.defaults(provider, name).base)
    scheme, host, port = origin
    return (scheme, port) == ("https", 443) and bool(re.fullmatch(_HOSTS[provider], host))


def _origin(url: str) -> tuple[str, str, int] | None:
    """A URL's scheme, host and port."""
    try:
        parts = urlsplit(url.strip())
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None
    return (parts.scheme, parts.hostname, port) if parts.hostname else None


def _given_key(settings: ModelSettings, variable: str, where: str, *, own: bool) -> str:
    """`api_key`, or else the provider's variable if the endpoint may have it."""
    key = (settings.api_key or "").strip()
    if key == secrets.MASK and settings.api_base:
        raise ConfigError(
            f'{where}: the key for "api_base" was not stored. Give "api_key=..." again, or '
            '"api_key=null" if it needs none.'
        )
    source = "api_key"
    if key in ("", secrets.MASK):
        source, key = variable, os.environ.get(variable, "").strip() if own else ""
    secrets.remember(key)
    if not re.fullmatch(r"[!-~]*", key):
        raise ConfigError(
            f"{where}: the API key for {settings.model} holds a space or a character that no key "
            f"has. Copy it into {source} again."
        )
    return key


def _no_key(settings: ModelSettings, variable: str, where: str) -> ConfigError:
    return ConfigError(
        f"{where}: {settings.model} needs an API key. Set {variable} in the environment or in the "
        "project's .env file."
    )


def _default_key(
    settings: ModelSettings, provider: str, name: str, base: str | None, where: str
) -> str:
    """What a provider's own endpoint is sent when its usual variable holds no key."""
    variable = f"{provider.upper()}_API_KEY"
    if provider == "openai":
        own_server = settings.api_base or not catalog.entry(provider, name)
        missing = [] if own_server and not is_openai(base) else [variable]
    elif provider in _KEYLESS or provider == "azure":
        missing = []
    elif variable in os.environ:
        missing = [variable]
    else:
        missing = via_litellm.missing_keys(f"{provider}/{name}", base)
    if missing:
        raise _no_key(settings, missing[0], where)
    if provider in ("openai", "hosted_vllm"):
        return NO_KEY
    found = via_litellm.defaults(provider, name)
    return (found.key or NO_KEY) if found.borrows_key else ""
