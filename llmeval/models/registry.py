"""Turns settings into models, and shares connections and local weights among them."""

import functools
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from llmeval import usercode
from llmeval.core import keys
from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import digest
from llmeval.core.placeholders import Template
from llmeval.core.settings import APPLICATION_PREFIX, NO_SUBJECT, ModelSettings, tool_definition
from llmeval.models import catalog, credentials, local, routing
from llmeval.models.applications.definitions import unknown_application
from llmeval.models.applications.python import Application, PromptCode
from llmeval.models.applications.recorded import Recorded
from llmeval.models.base import Model, ModelInfo
from llmeval.models.chat import BATCH_PROVIDERS, ChatModel
from llmeval.models.credentials import Credentials
from llmeval.models.embeddings import HostedEmbedder, PythonEmbedder
from llmeval.models.providers import openai_chat
from llmeval.models.providers.direct import Api, Direct
from llmeval.models.providers.via_litellm import ViaLitellm, check_base
from llmeval.models.requests import Provider


@functools.cache
def _server(path: Path, identity: str) -> local.Server:
    """Kept until the process ends, so that repeated calls from Python load the weights once."""
    return local.Server(path)


class Models:
    """The models of one run. A model needs no API key until it is loaded."""

    def __init__(self, root: Path) -> None:
        usercode.start_run()
        self.root = root
        self._models: dict[str, Model] = {}
        self._fingerprints: dict[int, tuple[Any, str]] = {}
        self._connections: dict[Any, Any] = {}

    def get(self, settings: ModelSettings, where: str, optional: tuple[str, ...] = ()) -> Model:
        """The model that `settings` describe, checked but not yet loaded. See `ModelInfo`."""
        if settings.tools:
            settings = replace(settings, tools=[*map(tool_definition, settings.tools)])
        key = digest((settings, optional))
        if key not in self._models:
            self._models[key] = self._make(settings, where, optional)
        return self._models[key]

    def embedder(self, settings: ModelSettings, where: str) -> Model:
        """Like `get`, for an embedding model."""
        key = digest((settings, "embedding"))
        if key not in self._models:
            self._models[key] = self._make_embedder(settings, where)
        return self._models[key]

    def _make_embedder(self, settings: ModelSettings, where: str) -> Model:
        if self.provider(settings, where):
            return HostedEmbedder(settings, where, lambda it: self._connections.update(litellm=it))
        name = None
        if not (function := self._provided(settings, where)):
            if not settings.model.startswith(("python/", "python:")):
                raise ConfigError(
                    f"{where}: {settings.model} gives no embeddings. Name a provider's model, or "
                    'a function of a text as "python/FILE.py:FUNCTION".'
                )
            _, name = routing.split(settings.model, where)
            function = usercode.load(name, self.root, where)
        return self._python(PythonEmbedder, function, name, settings)

    def code(self, template: Template, settings: ModelSettings) -> Model:
        """The subject of a prompt that has `code`."""
        code = PromptCode(template, self.root)
        return Application(
            usercode.UserFunction(code, self.root, code.snippet),
            settings,
            self.fingerprint(code.snippet),
        )

    def fingerprint(self, code: Any, target: Any = None) -> str:
        """`usercode.fingerprint`, with each function's files read once in a run."""
        if id(code) not in self._fingerprints:  # kept with it, so that its id is not reused
            self._fingerprints[id(code)] = code, usercode.fingerprint(code, self.root, target)
        return self._fingerprints[id(code)][1]

    def provider(self, settings: ModelSettings, where: str) -> str | None:
        """Whose API the model is behind; None for one that runs in this process."""
        if settings.model in ("recorded", NO_SUBJECT) or self._provided(settings, where):
            return None
        if settings.model.startswith(APPLICATION_PREFIX):
            return None
        provider, _ = routing.split(settings.model, where)
        return None if provider in ("local", "python") else provider

    def _provided(self, settings: ModelSettings, where: str) -> Any:
        """The function that one of the user's own providers has for this name."""
        for target in settings.providers:
            provider = usercode.load(target, self.root, where)
            try:
                function = provider(settings.model)
            except Exception as error:
                raise ConfigError(
                    f"{where}: a provider raised {usercode.explain(error)}."
                ) from None
            if function is not None:
                return usercode.load(function, self.root, where)
        return None

    def _make(self, settings: ModelSettings, where: str, optional: tuple[str, ...]) -> Model:
        if settings.model == "recorded":
            return Recorded(settings)
        if settings.application:
            from llmeval.models.applications.service import Service

            return Service(settings, "applications", self.root, self._connections)
        name = None
        if not (function := self._provided(settings, where)):
            if settings.model.startswith(APPLICATION_PREFIX):
                raise unknown_application(settings, where)
            provider, name = routing.split(settings.model, where)
            if provider == "local":
                return self._local(settings, name, where)
            if provider != "python":
                return self._hosted(settings, where, optional)
            function = usercode.load(name, self.root, where)
        return self._python(Application, function, name, settings)

    def _python(
        self, kind: type[Application], function: Any, name: str | None, settings: ModelSettings
    ) -> Model:
        # Functions that no file names may share their name and source, and still differ.
        instance = 0 if name else id(function)
        return kind(
            usercode.UserFunction(function, self.root),
            settings,
            self.fingerprint(function, name),
            instance,
        )

    def _hosted(self, settings: ModelSettings, where: str, optional: tuple[str, ...]) -> Model:
        route = routing.route(settings, where, optional)
        name, known = f"{route.provider}/{route.name}", catalog.entry(route.provider, route.name)
        info = ModelInfo(
            name=name,
            endpoint=routing.endpoint(name, route.base),
            identity=route.identity,
            rates=catalog.rates(settings, name, route.billing),
            reasons=bool(known.get("supports_reasoning")),
            optional=optional,
            longest_reply=known.get("max_output_tokens"),
            lowest_limit=route.lowest_limit,
            notice=catalog.end_notice(name, known),
            takes_batches=route.direct and route.provider in BATCH_PROVIDERS,
            caching=route.caching if settings.prompt_cache else None,
        )

        def connect() -> tuple[Provider, None]:
            if settings.max_tokens and settings.max_tokens < info.lowest_limit:
                raise ConfigError(
                    f'{where}: {settings.model} needs a "max_tokens" of at least '
                    f"{info.lowest_limit} for this request."
                )
            access = credentials.find(
                settings, route.provider, route.name, route.base, where, direct=route.direct
            )
            if route.api is None:
                check_base(route.provider, route.base, where)
                provider = ViaLitellm(
                    route.provider, route.base, access.key, settings, access.headers
                )
                self._connections["litellm"] = provider
                return provider, None
            return self._direct(route.api, route.base, access, proxied=True), None

        return ChatModel(
            settings, info, route.name, route.parameters, connect, self.root, group=route.group
        )

    def _local(self, settings: ModelSettings, name: str, where: str) -> Model:
        try:
            weights = local.check(name, self.root)
        except ConfigError as error:
            raise ConfigError(f"{where}: {error}") from None
        parameters = routing.checked_parameters(settings, where)
        if settings.reasoning_effort:
            raise ConfigError(f'{where}: a local model ignores "reasoning_effort". Remove it.')
        # Reusing a prompt's state is ten times quicker, but shifts replies that should repeat.
        reuse = {"cache_prompt": settings.seed is None and settings.temperature != 0}
        parameters = replace(parameters, extra=reuse | parameters.extra)
        info = ModelInfo(
            name=f"local/{name}",
            endpoint=weights,
            identity=keys.local_model_key(weights, name, parameters.hashed_form()),
            rates=catalog.rates(settings, f"local/{name}", {}) or catalog.FREE,
        )

        def connect() -> tuple[Provider, int]:
            server = _server(local.fetch(name, self.root), weights)
            if settings.tools and not server.supports_tools:
                raise ConfigError(f'{where}: {settings.model} cannot take "tools". Choose another.')
            access = Credentials(server.api_key)
            return self._direct(openai_chat, server.base_url, access, proxied=False), server.slots

        return ChatModel(settings, info, name, parameters, connect, self.root)

    def _direct(self, api: Api, base: str | None, access: Credentials, *, proxied: bool) -> Direct:
        from llmeval.models.http import JsonClient

        url, headers = api.base_url(base), api.headers(access.key, bearer=access.bearer)
        shared = url, *headers.items()
        if shared not in self._connections:
            client = JsonClient(url, headers | access.headers, access.key, proxied=proxied)
            self._connections[shared] = client
        return Direct(self._connections[shared], api)

    async def close(self) -> None:
        """Close every connection. Call it on the event loop that used them."""
        for connection in self._connections.values():
            await connection.close()
        usercode.end_run()
