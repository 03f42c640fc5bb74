"""Turns tries, cases and messages into rows of the store, and back."""

import functools
import json
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from llmeval.core.jsontext import dumps
from llmeval.core.secrets import redact
from llmeval.core.types import Case, Data, Message, Reply, Score, Try, Usage
from llmeval.store.database import Database, stored
from llmeval.store.texts import Packer, may_be_packed, unpack, unpack_try

TRY_COLUMNS = (
    "number, status, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost,"
    " latency, body"
)
WRITE_TRY = f"REPLACE INTO tries (variant, position, {TRY_COLUMNS}) VALUES ({', '.join('?' * 11)})"
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RecursionError, msgspec.DecodeError)
"""What reading a damaged row can raise."""

_NO_USAGE = None, None, None, None
_STATUSES = {None, "pass", "fail", "error", "ungraded"}


class _TryBody(Data, frozen=True):
    """What has no column of its own."""

    reply: Reply | None = None
    scores: tuple[Score, ...] = ()
    error: str | None = None
    cached: bool = False


_decode_try = msgspec.json.Decoder(_TryBody).decode
_decode_case = msgspec.json.Decoder(Case).decode
_decode_messages = msgspec.json.Decoder(list[dict[str, Any]]).decode


def try_row(attempt: Try, packer: Packer) -> tuple[Any, ...]:
    """The values for `TRY_COLUMNS`, without secrets."""
    if (whole := attempt.reply) is None:
        body = stored(_TryBody(None, attempt.scores, attempt.error, attempt.cached))
        return attempt.number, attempt.status, *_NO_USAGE, None, None, body
    reply = replace(whole, usage=None, cost=None, latency=None)
    rest = _TryBody(reply, attempt.scores, attempt.error, attempt.cached)
    body = redact(clear := dumps(rest))
    if body != clear:
        body = stored(replace(rest, reply=marked(reply)))
    if reply.steps or reply.context:
        body = dumps(packer.pack_try(json.loads(body)))
    tokens = msgspec.structs.astuple(whole.usage) if whole.usage else _NO_USAGE
    return attempt.number, attempt.status, *tokens, whole.cost, whole.latency, body


def marked(reply: Reply) -> Reply:
    """A reply, marked as `redacted` if storing it will take a secret out of it."""
    return reply if stored(reply) == dumps(reply) else replace(reply, redacted=True)


class RowReader:
    """Reads one database's rows. Each method may raise any of `DAMAGE`."""

    def __init__(self, db: Database) -> None:
        @functools.lru_cache(maxsize=256)
        def text_of(key: str) -> str:
            return str(db.one("SELECT text FROM texts WHERE key = ?", [key])[0])

        self._text_of = text_of

    def case(self, body: str) -> Case:
        if not may_be_packed(body):
            return _decode_case(body)
        return msgspec.convert(unpack(json.loads(body), self._text_of), Case)

    def messages(self, body: str) -> list[Message]:
        messages: Any = _decode_messages(body)
        return list(unpack(messages, self._text_of) if may_be_packed(body) else messages)

    def attempt(self, row: Sequence[Any]) -> Try:
        """A try, from the values of `TRY_COLUMNS`."""
        number, status, read, written, cache_read, cache_write, cost, latency, text = row
        if status not in _STATUSES:
            raise ValueError(f"{status} is no status")
        if may_be_packed(text):
            body = msgspec.convert(unpack_try(json.loads(text), self._text_of), _TryBody)
        else:
            body = _decode_try(text)
        if (reply := body.reply) is not None:
            usage = None if read is None else Usage(read, written, cache_read, cache_write)
            reply = replace(reply, usage=usage, cost=cost, latency=latency)
        return Try(number, status, reply, body.scores, body.error, body.cached)
