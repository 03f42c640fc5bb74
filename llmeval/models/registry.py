"""Turns settings into models, and shares connections and local weights among them."""

import functools
from pathlib import Path
from typing import Any

from llmeval import usercode
from llmeval.core import secrets
from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import digest
from llmeval.core.placeholders import Template
from llmeval.core.settings import ModelSettings
from llmeval.models import catalog, local, routing
from llmeval.models.application import Application, PromptCode, Recorded
from llmeval.models.base import Model, ModelInfo
from llmeval.models.chat import ChatModel, Transport
from llmeval.models.via_litellm import ViaLitellm


@functools.cache
def _server(path: Path, identity: str) -> local.Server:
    """Kept until the process ends, so that repeated calls from Python load the weights once."""
    return local.Server(path)


class Models:
    """The models of one run. Without `keyed`, as in a dry run, missing API keys are no error."""

    def __init__(self, root: Path, *, keyed: bool = True) -> None:
        self.root, self._keyed = root, keyed
        self._models: dict[str, Model] = {}
        self._fingerprints: dict[int, tuple[Any, str]] = {}
        self._transports: dict[Any, Transport] = {}

    def get(self, settings: ModelSettings, where: str, optional: tuple[str, ...] = ()) -> Model:
        """The model that `settings` describe, checked but not yet loaded. See `ModelInfo`."""
        key = digest((settings, optional))
        if key not in self._models:
            self._models[key] = self._make(settings, where, optional)
        return self._models[key]

    def code(self, template: Template, settings: ModelSettings) -> Model:
        """The subject of a prompt that has `code`."""
        code = PromptCode(template, self.root)
        return Application(code, settings, self.fingerprint(code.snippet))

    def fingerprint(self, code: Any, target: Any = None) -> str:
        """`usercode.fingerprint`, with each function's files read once in a run."""
        if id(code) not in self._fingerprints:  # kept with it, so that its id is not reused
            self._fingerprints[id(code)] = code, usercode.fingerprint(code, self.root, target)
        return self._fingerprints[id(code)][1]

    def provider(self, settings: ModelSettings, where: str) -> str | None:
        """Whose API the model is behind; None for one that runs in this process."""
        if settings.model == "recorded" or self._provided(settings, where):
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
        name = None
        if not (function := self._provided(settings, where)):
            provider, name = routing.split(settings.model, where)
            if provider == "local":
                return self._local(settings, name, where)
            if provider != "python":
                return self._hosted(settings, where, optional)
            function = usercode.load(name, self.root, where)
        return Application(function, settings, self.fingerprint(function, name))

    def _hosted(self, settings: ModelSettings, where: str, optional: tuple[str, ...]) -> Model:
        route = routing.route(settings, where, optional=optional, keyed=self._keyed)
        name, known = f"{route.provider}/{route.name}", catalog.entry(route.provider, route.name)
        info = ModelInfo(
            name=name,
            # Providers limit each model apart, while a server of one's own has one capacity.
            endpoint=name if route.base in (None, routing.OPENAI) else secrets.masked(route.base),
            identity=digest((route.provider, route.base, route.body)),
            rates=catalog.rates(settings, name, known),
            reasons=bool(known.get("supports_reasoning")),
            optional=optional,
        )

        def connect() -> tuple[Transport, None]:
            if route.direct:
                return self._direct(str(route.base), route.key, route.headers, proxied=True), None
            transport = ViaLitellm(route.provider, route.base, route.key, settings, route.headers)
            self._transports["litellm"] = transport
            return transport, None

        return ChatModel(
            settings,
            info,
            route.body,
            connect,
            self.root,
            group=route.group,
        )

    def _local(self, settings: ModelSettings, name: str, where: str) -> Model:
        try:
            weights = local.check(name, self.root)
        except ConfigError as error:
            raise ConfigError(f"{where}: {error}") from None
        body = {"model": name, **routing.checked_parameters(settings, where)}
        if settings.reasoning_effort:
            raise ConfigError(f'{where}: a local model ignores "reasoning_effort". Remove it.')
        # Reusing a prompt's state is ten times quicker, but shifts replies that should repeat.
        body.setdefault("cache_prompt", settings.seed is None and settings.temperature != 0)
        info = ModelInfo(
            name=f"local/{name}",
            endpoint=weights,
            identity=digest((weights, body)),
            rates=catalog.rates(settings, f"local/{name}", {}) or catalog.FREE,
        )

        def connect() -> tuple[Transport, int]:
            server = _server(local.fetch(name, self.root), weights)
            if settings.tools and not server.supports_tools:
                raise ConfigError(f'{where}: {settings.model} cannot take "tools". Choose another.')
            return self._direct(server.base_url, server.api_key, {}, proxied=False), server.slots

        return ChatModel(settings, info, body, connect, self.root)

    def _direct(self, base: str, key: str, headers: dict[str, str], *, proxied: bool) -> Transport:
        from llmeval.models.direct import Direct

        if (base, key) not in self._transports:
            self._transports[base, key] = Direct(base, key, headers, proxied=proxied)
        return self._transports[base, key]

    async def close(self) -> None:
        """Close every connection. Call it on the event loop that used them."""
        for transport in self._transports.values():
            await transport.close()
