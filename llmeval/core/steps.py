"""Reads steps and documents as applications report them and as logs record them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from llmeval.core import jsontext
from llmeval.core.errors import shown
from llmeval.core.types import ROLE_ALIASES, Document, Step, StepKind, ToolCall

_ROLES = "system", "developer", "user", "assistant", "tool", "function", *ROLE_ALIASES
_ABOUT_CALLS = re.compile(r"(?i)tool_?(call|use|invocation)|function_?call")
_KINDS = get_args(StepKind)


def read_steps(items: Any) -> tuple[Step, ...]:
    """Steps from a list of `Step`s, of mappings with their fields, or of OpenAI's chat messages.

    Raises ValueError for anything that it does not understand: that might be a tool call.

    >>> call = {"id": "1", "function": {"name": "add", "arguments": '{"a": 4}'}}
    >>> messages = [
    ...     {"role": "assistant", "tool_calls": [call]},
    ...     {"role": "tool", "tool_call_id": "1", "content": "4"},
    ... ]
    >>> [(step.kind, step.arguments, step.result) for step in read_steps(messages)]
    [('model', None, None), ('tool', {'a': 4}, '4')]
    """
    if not isinstance(items, list | tuple):
        raise ValueError(f"steps is {shown(items)}, but must be a list of steps or messages")
    steps: list[Step] = []
    unanswered: list[tuple[Any, int]] = []  # each call's id, and its index among the steps
    for index, item in enumerate(jsontext.plain(items, strict=True)):
        try:
            if _is_bare_call(item):
                item = _call_fields(item)
            if not isinstance(item, dict) or not item.keys() & {"kind", "role"}:
                raise ValueError('it has neither a "kind" nor a "role"')
            if "role" in item:
                _add_message(item, steps, unanswered)
            else:
                steps.append(_step(item))
        except (ValueError, msgspec.ValidationError) as error:
            raise ValueError(f"steps[{index}] is no step or chat message: {error}") from None
    return tuple(steps)


def _is_bare_call(item: Any) -> bool:
    """Whether it is a tool call as many logs list them: `{name, arguments}`."""
    is_call = isinstance(item, dict) and item.keys() >= {"name", "arguments"}
    return is_call and not item.keys() & {"kind", "role"}


def _call_fields(call: dict[str, Any]) -> dict[str, Any]:
    """A bare call as a step's fields. `failed: true` stands for an error without a message."""
    fields = {key: value for key, value in call.items() if key not in ("id", "failed")}
    if call.get("failed") not in (True, False, None):
        raise ValueError(f'its "failed" is {shown(call["failed"])}, but must be true or false')
    if call.get("failed") and not call.get("error"):
        fields["error"] = "failed"
    return fields | {"kind": "tool"}


def _step(fields: dict[str, Any]) -> Step:
    if unknown := fields.keys() - set(Step.__struct_fields__):
        raise ValueError(f'it has an unknown key "{min(unknown)}"')
    if fields.get("documents") is not None:
        fields["documents"] = read_documents(fields["documents"])
    step = msgspec.convert({k: v for k, v in fields.items() if v is not None}, Step)
    if step.kind == "tool" and not step.name:
        raise ValueError('a tool step needs a "name"')
    return replace(step, arguments=read_arguments(step.arguments))


def _add_message(
    message: dict[str, Any], steps: list[Step], unanswered: list[tuple[Any, int]]
) -> None:
    role = ROLE_ALIASES.get(str(message["role"]), message["role"])
    if role == "user":
        steps.append(Step("user", text=message_text(message)))
    elif role == "assistant":
        steps.append(Step("model", text=message_text(message), finish_reason=ending_of(message)))
        for call in listed_calls(message):
            unanswered.append((call.get("id"), len(steps)))
            steps.append(tool_step(read_reported_call(call)))
    elif role in ("tool", "function"):
        wanted = message.get("tool_call_id")
        matches = [pair for pair in unanswered if wanted in (None, pair[0]) or pair[0] is None]
        if matches:
            unanswered.remove(matches[0])
            index = matches[0][1]
            steps[index] = replace(steps[index], result=message_text(message))
        elif name := message.get("name"):
            steps.append(Step("tool", str(name), result=message_text(message)))
        else:
            raise ValueError("it is the result of a tool call that no earlier message makes")
    elif role not in ("system", "developer"):
        raise ValueError(f"its role is {shown(role)}")


def ending_of(message: Mapping[str, Any]) -> str | None:
    """The finish reason that a log has kept beside an assistant's message."""
    reason = message.get("finish_reason") or message.get("stop_reason")
    return reason if isinstance(reason, str) else None


def message_text(message: Mapping[str, Any]) -> str:
    """A chat message's text, whether its content is text or a list of parts."""
    content = message.get("content") or message.get("refusal") or ""
    if not isinstance(content, list) or not all(_is_part(part) for part in content):
        return jsontext.as_text(content)
    for part in content:
        if part["type"] not in _PLAIN_PARTS:
            raise ValueError(
                f"it has a part of type {shown(part['type'])}, which is not OpenAI's chat format"
            )
    return "".join(part.get("text") or part.get("refusal") or "" for part in content)


_PLAIN_PARTS = ("text", "input_text", "output_text", "refusal", "image_url", "input_audio", "file")


def _is_part(part: Any) -> bool:
    return isinstance(part, dict) and "type" in part


def listed_calls(message: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The calls in an assistant's message, as they are written there."""
    older = [message["function_call"]] if message.get("function_call") else []
    calls = message.get("tool_calls") or older
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise ValueError(f'its "tool_calls" is {shown(calls)}, but must be a list of calls')
    for key, value in message.items():
        if key in ("tool_calls", "function_call") or (calls and key == "tool_call_chunks"):
            continue
        # Beside calls that are listed, a framework may keep the provider's own copy of them.
        if (key == "parts" and value) or _holds_calls(key, value, deep=not calls):
            raise ValueError(
                f"its {shown(key)} may hold tool calls, but not in OpenAI's chat format. List "
                'them under "tool_calls" instead'
            )
    return calls


def _holds_calls(key: Any, value: Any, *, deep: bool) -> bool:
    """Whether a key, or with `deep` any key under it, is named for tool calls and has some."""
    if not (value and isinstance(value, list | dict)):
        return False
    if _ABOUT_CALLS.search(str(key)):
        return True
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    return deep and any(_holds_calls(name, item, deep=True) for name, item in inner)


def message_calls(message: Mapping[str, Any]) -> tuple[ToolCall, ...]:
    """The tools that an assistant's message asks for."""
    return tuple(map(read_tool_call, listed_calls(message)))


def read_tool_call(call: Mapping[str, Any]) -> ToolCall:
    """A model's call in OpenAI's form, or as plain `{name, arguments}`."""
    found = read_reported_call(call)
    return ToolCall(found.name, {}) if found.arguments is None else found


def read_reported_call(call: Mapping[str, Any]) -> ToolCall:
    """A call as an application or a log tells of it. Arguments that it leaves out are not known."""
    function = call.get("function") or call
    if not isinstance(function, Mapping) or not function.get("name"):
        raise ValueError(f"the tool call {shown(call)} has no name")
    arguments = next((function[k] for k in ("arguments", "args", "input") if k in function), None)
    return ToolCall(
        str(function["name"]), None if arguments is None else read_arguments(arguments or {})
    )


def read_arguments(arguments: Any) -> Any:
    """A call's arguments as data. Text that is not JSON stays text."""
    try:
        return jsontext.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def tool_step(call: ToolCall) -> Step:
    """A call as a step, before it has a result."""
    return Step("tool", call.name, arguments=call.arguments)


def read_documents(items: Any) -> tuple[Document, ...]:
    """Documents from a list of texts or of `{id, text}`, or from one text. Raises ValueError."""
    items = jsontext.plain(items, strict=True)
    documents = items if isinstance(items, list) else [items]
    for document in documents:
        named = isinstance(document, dict) and document.keys() & {"id", "text"}
        if not (named or isinstance(document, str)):
            raise ValueError(f"{shown(document)} is no document. Give its text, or {{id, text}}")
    return tuple(documents)


def document_text(document: Document) -> str:
    """A document as a person or a judge reads it: its id in brackets, and then its text."""
    if isinstance(document, str):
        return document
    label = f"[{jsontext.as_text(document['id'])}]" if document.get("id") is not None else ""
    return f"{label} {jsontext.as_text(document.get('text') or '')}".strip()


def tool_calls_in(steps: Iterable[Step]) -> tuple[ToolCall, ...]:
    """The calls among some steps, in order."""
    return tuple(ToolCall(step.name, step.arguments) for step in steps if step.kind == "tool")


def from_cell(value: Any) -> Any:
    """The list or mapping that a spreadsheet's cell spells in JSON; any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        return read_arguments(value)
    return value


def looks_like_steps(value: Any) -> bool:
    """Whether a column named `steps` holds a try's steps, and not, say, those of a recipe."""
    if not isinstance(value, list):
        return False
    return not value or any(
        isinstance(item, Step)
        or _is_bare_call(item)
        or (isinstance(item, dict) and (item.get("role") in _ROLES or item.get("kind") in _KINDS))
        for item in value
    )
