"""Reads the reply, and whatever else is reported, out of an endpoint's or a command's response."""

import codecs
import json
import re
from typing import Any, NamedTuple

from llmeval.core.errors import ModelError, listed
from llmeval.core.jsonpath import JsonPath
from llmeval.core.jsontext import as_text
from llmeval.core.parse import inside
from llmeval.core.secrets import redact
from llmeval.core.settings import ApplicationSettings
from llmeval.core.types import Reply, Usage

MAX_BYTES = 20_000_000
TOO_LARGE = f"the response is larger than {MAX_BYTES // 10**6} MB."

_PATHS = ("reply", "context", "steps", "state", "usage", "cost", "finish_reason")
_QUOTED = 300  # characters of a response in a message
_EXPLANATIONS = ("error", "errors", "detail", "message")
_EVENTS = "text/event-stream"
_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")
_LOOKS_LIKE_EVENTS = re.compile(r'\s*(event: ?\S+\r?\n)?data: ?[{"].*\r?\n\r?\n')
_JSON_EVENT = re.compile(r'\s*(\{.*\}|".*")\s*', re.DOTALL)
_WEB_PAGE = re.compile(r"\s*<(!doctype html|html)\b", re.IGNORECASE)
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_TOKEN_COUNTS = (
    ("input_tokens", "prompt_tokens", "inputTokens", "promptTokens"),
    ("output_tokens", "completion_tokens", "outputTokens", "completionTokens"),
)


class Response(NamedTuple):
    """What an application answered. A command's has no `media_type`."""

    data: bytes
    media_type: str = ""
    charset: str | None = None


class ResponseReader:
    """The paths of the definition at `where`. Raises ConfigError for one that is not valid."""

    def __init__(self, definition: ApplicationSettings, where: str) -> None:
        self._paths = {
            name: JsonPath(text, inside(where, name), "choices[0].message.content")
            for name in _PATHS
            if (text := getattr(definition, name))
        }
        self._reads_errors = any(p.text == "@" or "error" in p.text for p in self._paths.values())

    def read(self, response: Response) -> Reply:
        """The reply, with its steps and context still unchecked. Raises ModelError."""
        text = _decoded(response)
        if not response.media_type:
            text = text.removesuffix("\n").removesuffix("\r")  # which printing adds
        is_stream = response.media_type in (_EVENTS, *_LINES) or _LOOKS_LIKE_EVENTS.match(text)
        reply = self._paths.get("reply")
        if reply is None and is_stream:
            raise ModelError(
                'it streams its response. Set "reply" to the pieces of text in the list of its '
                "events, as in \"reply: '[*].delta'\", or ask it not to stream.",
                "fatal",
                billable=True,
            )
        if reply is None and response.media_type and _WEB_PAGE.match(text):
            raise _unusable(
                'it is a web page. Check "url", or to grade it set "reply: \'@\'"', text
            )
        if not self._paths:
            return Reply(_whole_text(text, response.media_type))
        takes_all = reply and reply.text == "@" and len(self._paths) == 1
        if takes_all and not is_stream and response.media_type.startswith("text/"):
            return Reply(text)
        try:
            data = _events(text, response.media_type) if is_stream else _json(text)
        except ValueError:
            advice = "" if response.media_type else ". Print logs to standard error"
            raise _unusable(f"it is not JSON{advice}", text) from None
        found = {name: _found(path, data) for name, path in self._paths.items()}
        answer = _answer(reply, found["reply"], data, joined=bool(is_stream)) if reply else text
        if _is_failure(data) and not self._reads_errors:
            problem = 'it reports an error beside the reply. To grade it anyway, set "state: error"'
            raise _unusable(problem, text)
        if (ending := self._paths.get("finish_reason")) and not found["finish_reason"]:
            raise _nothing_found("finish_reason", ending, data)  # so the reply may be cut off
        return Reply(
            answer,
            usage=_usage(found.get("usage")),
            cost=found.get("cost"),
            finish_reason=found.get("finish_reason"),
            steps=found.get("steps"),
            context=found.get("context"),
            state=found.get("state"),
        )


def _found(path: JsonPath, data: Any) -> Any:
    try:
        return path.find(data)
    except ValueError as error:
        problem = f"{path.where} cannot be applied to the response: {error}"
        raise ModelError(problem, "denied", billable=True) from None


def _unusable(problem: str, text: str) -> ModelError:
    """A definition that fits no response would be "denied" for every case, and so be stopped."""
    return ModelError(
        f"the response cannot be used: {problem}. It is {_start(text)}", "denied", billable=True
    )


def _start(text: str) -> str:
    """The start of a response, on one line. Secrets go first, so that no cut leaves half of one."""
    line = " ".join(redact(text[:100_000], message=True).split())
    return (line if len(line) <= _QUOTED else f"{line[:_QUOTED]}…") or "empty"


def _decoded(response: Response) -> str:
    """Nothing is guessed or replaced, since garbled text would pass a check for what is absent."""
    data, charset = response.data, response.charset or "utf-8"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        charset = "utf-16"
    try:
        return data.decode(charset).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        advice = "name its charset in Content-Type" if response.media_type else "print UTF-8"
        problem = f"it is not valid {charset}. The application must {advice}"
        raise _unusable(problem, data[:1000].decode(errors="replace")) from None


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise _unusable("it is nested too deeply", text) from None


def _whole_text(text: str, media_type: str) -> str:
    """A response with no path into it. Frameworks send a bare text as a JSON string."""
    if not media_type.endswith("json"):
        return text
    try:
        data = _json(text)
    except ValueError:
        raise _unusable(f"it is sent as {media_type}, but is not JSON", text) from None
    if data is None or _is_failure(data):
        raise _unusable("it holds no reply. To grade it all the same, set \"reply: '@'\"", text)
    return data if isinstance(data, str) else text


def _is_failure(data: Any) -> bool:
    return isinstance(data, dict) and bool(data.get("error") or data.get("type") == "error")


def _events(text: str, media_type: str) -> list[Any]:
    """The data of each event in a stream. One that reports an error spoils the whole reply."""
    if media_type in _LINES:
        events = [_json(line) for line in _LINE_BREAK.split(text) if line.strip()]
    else:
        events = _server_sent(text)
        # In a stream of plain text, a piece such as " 42" must stay as it is.
        if events and _JSON_EVENT.fullmatch(events[0]):
            events = [_json(e) if e.lstrip().startswith(("{", '"')) else e for e in events]
    for event in filter(_is_failure, events):
        raise _unusable("its stream reports an error", as_text(event))
    return events


def _server_sent(text: str) -> list[str]:
    payloads: list[str] = []
    name, lines = "", list[str]()
    for line in [*_LINE_BREAK.split(text), ""]:
        field, _, value = line.partition(":")
        if field == "event":
            name = value.strip()
        elif field == "data":
            lines.append(value.removeprefix(" "))
        elif not line:
            payload = "\n".join(lines)
            if name == "error":
                raise _unusable("its stream reports an error", payload)
            if payload and payload != "[DONE]" and name != "ping":
                payloads.append(payload)
            name, lines = "", []
    return payloads


def _nothing_found(key: str, path: JsonPath, data: Any) -> ModelError:
    problem = f'"{key}" ({path.text}) finds nothing in the response'
    # The keys show the right path, and are the same for every case, so reports group them.
    if isinstance(data, dict) and data.keys().isdisjoint(_EXPLANATIONS) and data:
        problem += f", whose keys are {listed(list(data), 20)}."
    else:
        problem += f", which is {_start(as_text(data))}"
    return ModelError(problem, "denied", billable=True)


def _answer(path: JsonPath, found: Any, data: Any, *, joined: bool) -> str:
    if found is None or (found in ("", [], {}) and not path.is_plain):
        raise _nothing_found("reply", path, data)
    if joined and isinstance(found, list) and all(isinstance(piece, str) for piece in found):
        return "".join(found)
    return as_text(found)


def _usage(found: Any) -> Usage | None:
    if found is None:
        return None
    given = found if isinstance(found, dict) else {}
    prompt, reply = (next((given[n] for n in names if n in given), None) for names in _TOKEN_COUNTS)
    if type(prompt) is not int or type(reply) is not int:
        problem = '"usage" must find whole numbers as {input_tokens, output_tokens}'
        raise _unusable(problem, as_text(found))
    return Usage(prompt, reply)
