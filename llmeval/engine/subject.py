"""The model or application under test, as a solver sees it during one try."""

import uuid

from llmeval.core import keys
from llmeval.core.errors import ModelError
from llmeval.core.events import Progress
from llmeval.core.types import Case, Message, Reply, Slot
from llmeval.engine.client import Client
from llmeval.engine.sender import Charge
from llmeval.models import Model, Request
from llmeval.models.replies import checked


class TrySubject:
    """A `solvers.Subject` for `count` tries of an entry, the first of which is `number`."""

    __slots__ = (
        "_cache",
        "_case",
        "_client",
        "_count",
        "_entry",
        "_model",
        "_replies",
        "_session",
        "_slot",
    )

    def __init__(
        self,
        client: Client,
        model: Model,
        entry: Progress,
        case: Case,
        number: int,
        count: int,
        *,
        cache: bool,
    ) -> None:
        self._client, self._model, self._entry, self._case = client, model, entry, case
        self._slot, self._count = Slot(entry.variant.id, case.position, number), count
        self._cache, self._replies = cache, 0
        self._session = uuid.uuid4().hex if model.info.kind == "application" else ""

    async def reply(self, messages: list[Message]) -> Reply:
        # An application may keep the conversation's state, so it never takes one up midway.
        key = None
        if self._model.info.kind == "chat":
            key = keys.step_key(self._entry.request, self._slot.number, messages)
        charge = Charge("subject", self._slot, True, key)
        request = Request(messages, self._slot.number, 1, self._case, self._session)
        reply = await self._client.once(self._model, request, charge, cache=self._cache)
        if key:  # it may have been stored by a release that was less strict
            [reply] = checked([reply], self._model.settings.token_limit)
        self._replies += 1
        if reply.error:
            raise ModelError(f"reply {self._replies} of the conversation: {reply.error}")
        return reply

    async def final(self, messages: list[Message]) -> list[Reply]:
        request = Request(messages, self._slot.number, self._count, self._case, self._session)
        return await self._client.sender.send(self._model, request, Charge("subject", self._slot))
