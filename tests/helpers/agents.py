"""Scripts that make the stand-in server act as a model that calls tools."""

import itertools
import json

_ids = itertools.count()


def calls(*wanted):
    """A reply that asks for tools, each as (name, arguments). Like a real one, it has new ids."""
    listed = [
        {
            "id": f"call_{next(_ids)}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": given if isinstance(given, str) else json.dumps(given),
            },
        }
        for name, given in wanted
    ]
    return {"content": None, "tool_calls": listed, "finish_reason": "tool_calls"}


def results(asked):
    """What the tools have returned since the user's last message."""
    this_turn = itertools.takewhile(lambda m: m["role"] != "user", reversed(asked.turns))
    return [message["content"] for message in this_turn if message["role"] == "tool"][::-1]


def in_order(*wanted):
    """A script that makes these calls one by one in each turn, and then says their results."""

    def script(asked):
        seen = results(asked)
        return calls(wanted[len(seen)]) if len(seen) < len(wanted) else " | ".join(seen)

    return script


def tool(name, *parameters, **keys):
    """A tool's definition, whose parameters are all required."""
    schema = {"type": "object", "properties": {p: {} for p in parameters}}
    return {"name": name, "parameters": schema | {"required": [*parameters]}} | keys


def kinds(row):
    return [step["kind"] for step in row["steps"]]
