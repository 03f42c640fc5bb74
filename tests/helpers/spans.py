"""Hand-made spans in the two conventions, for a live tracer or as OTLP JSON."""

import json

AGENT = {"gen_ai.operation.name": "invoke_agent"}


def chat(text="", *calls, tokens=(10, 1), model="m"):
    """A model's span in `gen_ai`. Each call is an id, a name and arguments."""
    parts = [{"type": "text", "content": text}] if text else []
    parts += [{"type": "tool_call", "id": i, "name": n, "arguments": a} for i, n, a in calls]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model,
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]),
    }
    keys = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
    return attributes | dict(zip(keys, tokens, strict=False))


def tool(name, arguments=None, result="done", call_id=""):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": json.dumps(arguments or {}),
        "gen_ai.tool.call.result": result,
    }


def inference(kind, **attributes):
    """A span in OpenInference. Two underscores in a name stand for a dot."""
    named = {key.replace("__", "."): value for key, value in attributes.items()}
    return {"openinference.span.kind": kind} | named


def documents(*ids, prefix="retrieval.documents"):
    return {f"{prefix}.{index}.document.id": id_ for index, id_ in enumerate(ids)}


def span(number, attributes, parent=None, **fields):
    """One span of an OTLP export. They start in the order of their numbers."""
    kinds = {str: "stringValue", int: "intValue", float: "doubleValue"}
    typed = [
        {"key": key, "value": {kinds[type(value)]: str(value) if type(value) is int else value}}
        for key, value in attributes.items()
    ]
    return {
        "traceId": "ab",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": str(number * 1000),
        "endTimeUnixNano": str(number * 1000 + 500),
        "attributes": typed,
    } | fields


def otlp(*spans, **by_scope):
    groups = [{"scope": {"name": name}, "spans": list(some)} for name, some in by_scope.items()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}, *groups]}]}
