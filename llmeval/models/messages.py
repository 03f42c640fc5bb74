"""Reads a conversation for the encoders: its system prompt, its tool calls and their results."""

import itertools
from typing import Any

from llmeval.core.errors import ModelError
from llmeval.core.jsontext import as_text
from llmeval.core.steps import read_arguments
from llmeval.core.types import Message

SYSTEM_ROLES = ("system", "developer")


def split_system(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """The leading system messages, without empty ones, and the other messages."""
    leading = list(itertools.takewhile(lambda message: message["role"] in SYSTEM_ROLES, messages))
    if any("images" in message for message in leading):
        raise ModelError("this model takes no image in a system message. Move it to the user's.")
    return [message for message in leading if message["content"]], messages[len(leading) :]


def late_system_message(model: str) -> ModelError:
    """The error for a system message that a model would get only in another place or role."""
    return ModelError(
        f"{model} takes no system message at this point of a conversation. Move it to the start, "
        "or make it a user's message."
    )


def with_call_ids(messages: list[Message]) -> list[Message]:
    """The messages with each tool call in OpenAI's form, and each result tied to its call.

    A case's `history` may give a call as plain `{name, arguments}`, and leave the ids out.
    """
    whole = []
    unanswered: list[dict[str, Any]] = []
    for position, message in enumerate(messages):
        if message.get("tool_calls"):
            calls = [
                _whole_call(call, f"call_{position}_{index}")
                for index, call in enumerate(message["tool_calls"])
            ]
            message, unanswered = message | {"tool_calls": calls}, list(calls)
        elif message["role"] == "tool":
            call = _answered_call(message, unanswered)
            unanswered.remove(call)
            message = message | {
                "tool_call_id": call["id"],
                "name": call["function"]["name"],
                "content": as_text(message["content"]),
            }
        whole.append(message)
    return whole


def _whole_call(call: dict[str, Any], spare_id: str) -> dict[str, Any]:
    function = call.get("function") or call
    if not isinstance(function, dict) or not function.get("name"):
        raise ModelError('a tool call in the conversation has no "name".')
    arguments = next((function[k] for k in ("arguments", "args", "input") if k in function), None)
    others = call if "function" in call else {}
    return others | neutral_call(str(call.get("id") or spare_id), function["name"], arguments)


def _answered_call(result: Message, unanswered: list[dict[str, Any]]) -> dict[str, Any]:
    for call in unanswered:
        if wanted := result.get("tool_call_id"):
            if call["id"] == str(wanted):
                return call
        elif result.get("name") in (None, call["function"]["name"]):
            return call
    raise ModelError(
        "the conversation has the result of a tool call that the assistant's message before it "
        'does not make. Check its "tool_call_id".'
    )


def neutral_call(call_id: str, name: str, arguments: Any) -> dict[str, Any]:
    """A tool call as a message lists it, with its arguments as JSON text."""
    function = {"name": name, "arguments": as_text(arguments or {})}
    return {"id": call_id, "type": "function", "function": function}


def call_arguments(call: dict[str, Any]) -> dict[str, Any]:
    """A listed call's arguments, for an API that takes them only as an object."""
    arguments = read_arguments(call["function"]["arguments"])
    if not isinstance(arguments, dict):
        name = call["function"]["name"]
        raise ModelError(f'the arguments of an earlier call to "{name}" are not a JSON object.')
    return arguments


def to_send_back(text: str, calls: list[dict[str, Any]], api: str, data: Any) -> Message:
    """`Reply.message`, where `data` is what this API wants to see again."""
    message: Message = {"role": "assistant", "content": text or None, "tool_calls": calls}
    return message | {"provider_data": {api: data}} if data else message


def provider_data(message: Message, api: str) -> Any:
    """What `to_send_back` kept for this API, or None. It must not be changed."""
    return message["provider_data"].get(api) if message.get("provider_data") else None
