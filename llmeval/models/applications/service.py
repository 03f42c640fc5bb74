"""An HTTP endpoint or a command as a model: one of the setting `applications`."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import urlsplit

from llmeval.core import keys
from llmeval.core.errors import ModelError
from llmeval.core.jsontext import digest
from llmeval.core.parse import inside
from llmeval.core.settings import ModelSettings
from llmeval.core.types import Reply
from llmeval.models import catalog
from llmeval.models.applications import command
from llmeval.models.applications.definitions import request_template
from llmeval.models.applications.endpoint_template import EndpointTemplate
from llmeval.models.applications.identity import definition_hash, project_files
from llmeval.models.applications.reporting import reported_reply
from llmeval.models.applications.responses import Response, ResponseReader
from llmeval.models.applications.template import UnsendableError
from llmeval.models.base import ModelInfo, Request
from llmeval.models.requests import Parameters, with_images
from llmeval.usercode import FileChange


class Transport(Protocol):
    """Carries what a template has built to the application."""

    async def send(self, request: Any) -> Response: ...


class Service:
    """The application that `settings.model` names, among the `applications` at `where`.

    `connections` holds what a run's models share, and what the run closes at its end.
    """

    group = 1

    def __init__(
        self, settings: ModelSettings, where: str, root: Path, connections: dict[Any, Any]
    ) -> None:
        definition, template = settings.application, request_template(settings, where)
        assert definition
        assert template
        self.settings, self.template = settings, template
        self._root, self._connections = root, connections
        self._idempotent = definition.idempotent
        self._reader = ResponseReader(definition, template.where)
        self._transport: Transport | None = None
        self._restarts = Counter[str]()
        self.slots: int | None = None
        if isinstance(template, EndpointTemplate):
            origin = urlsplit(template.origin.lower())
            endpoint = f"{origin.scheme}://{origin.netloc.rpartition('@')[2]}"
        else:
            assert definition.command
            place = inside(template.where, "command")
            self._program = command.find_program(definition.command[0], root, place)
            endpoint, self.slots = settings.model, command.PROCESSES
        files = project_files(definition, root, template.where)
        self.files: Sequence[FileChange] = list(files.items())
        code = definition_hash(definition, files)
        parameters = Parameters.of(settings).hashed_form()
        self.info = ModelInfo(
            name=settings.model,
            kind="application",
            endpoint=endpoint,
            identity=keys.application_key(settings.model, code, parameters),
            rates=catalog.rates(settings, settings.model, {}),
        )

    @property
    def loaded(self) -> bool:
        return self._transport is not None

    def load(self) -> None:
        if self._transport:
            return
        if not isinstance(self.template, EndpointTemplate):
            supervisors = self._connections.setdefault("commands", command.Supervisors())
            self._transport = command.Command(self._program, self._root, supervisors)
            return
        from yarl import URL

        from llmeval.models.applications.endpoint import Endpoint
        from llmeval.models.http import Connections

        new = Connections(URL(self.info.endpoint), {})
        shared = self._connections.setdefault(("application", self.info.endpoint), new)
        self._transport = Endpoint(self.template, shared)

    async def generate(self, request: Request) -> list[Reply]:
        started = time.perf_counter()
        try:
            response = await self._send(request)
        except ModelError as error:
            if error.billable and error.fault in ("transient", "timeout"):
                self._prepare_repeat(request, error)
            raise
        latency = round(time.perf_counter() - started, 6)
        reply = self._reader.read(response)
        try:
            return [reported_reply(reply, request.messages, self.info.rates, latency)]
        except ModelError as error:  # as with a wrong path, every response is likely to be so
            raise ModelError(str(error), "denied", billable=True) from None

    async def _send(self, request: Request) -> Response:
        assert self._transport
        session, timeout = request.session, self.settings.timeout
        if restarts := self._restarts[session]:
            session = digest((session, restarts))
        messages = [with_images(message, self._root) for message in request.messages]
        variables = request.case.input if request.case else {}
        try:
            async with asyncio.timeout(timeout):
                return await self._transport.send(self.template.fill(variables, messages, session))
        except UnsendableError as error:
            raise ModelError(str(error)) from None
        except TimeoutError:
            message = f'no reply within {timeout:g} s. Raise "timeout" to wait longer.'
            raise ModelError(message, "timeout", billable=True) from None

    def _prepare_repeat(self, request: Request, error: ModelError) -> None:
        """Decide how a request goes on that the application may already have acted on.

        One that keeps a conversation by its session would hear the message twice. So a first turn
        starts again in a new session, and a later one is not repeated.
        """
        if self._idempotent or (self._idempotent is None and not self.template.sends_session):
            return
        is_first_turn = all(message["role"] != "assistant" for message in request.messages)
        if self._idempotent is None and is_first_turn:
            self._restarts[request.session] += 1
            return
        error.repeatable = False
        error.args = (
            f"{error.args[0]} It was not sent again, since the application may have acted on it. "
            'If that does no harm, set "idempotent: true".',
        )
