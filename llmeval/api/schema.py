"""A JSON Schema for a project's YAML files, made from the structs that parse them."""

import json
from typing import Any

import msgspec

from llmeval.config.prompts import PromptFile, TestsFile
from llmeval.core.settings import ModelSettings, Settings
from llmeval.datasets.cases import CASE_KEYS
from llmeval.judges import JudgeSpec
from llmeval.metrics.python import PythonOptions
from llmeval.metrics.registry import CHECKS, Common

Json = dict[str, Any]


def _ref(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def _closed(*groups: Json) -> Json:
    properties = {key: value for group in groups for key, value in group.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _one_or_many(item: Json) -> Json:
    return {"anyOf": [item, {"type": "array", "items": item}]}


def schema_text() -> str:
    """`$defs` has `project`, `prompt`, `tests` and `params`: one for each kind of file."""
    structs = [Settings, ModelSettings, PromptFile, TestsFile, JudgeSpec, Common, PythonOptions]
    _, defs = msgspec.json.schema_components([*structs, *CHECKS.values()])

    def keys(struct: type) -> Json:
        """Its fields. Any may be interpolated or null, and a list of one needs no brackets."""
        loose = {"type": ["string", "null"], "pattern": r"\$\{|^\?\?\?$"}
        fields = {}
        for name, field in defs.pop(struct.__name__)["properties"].items():
            options = field.get("anyOf", [field])
            items = [option.get("items", {}) for option in options if option.get("type") == "array"]
            about = next(filter(None, (option.get("description") for option in options)), "")
            fields[name] = {"description": about, "anyOf": [*options, *items, loose]}
        return fields

    summaries = {kind: defs[check.__name__]["description"] for kind, check in CHECKS.items()}
    options = {kind: keys(check) for kind, check in CHECKS.items()}
    short = {"type": ["string", "number", "boolean", "array", "null"]}
    kinds = {
        kind: {"description": summaries[kind], "anyOf": [short, _closed(options[kind])]}
        for kind in CHECKS
    }
    kinds["tool_calls"]["anyOf"].append({"required": ["name"]})
    judge = keys(JudgeSpec) | keys(ModelSettings) | {"like": {"description": "A reviewer's name."}}
    kinds |= {
        "judge": {
            "description": "A question, or a judge's options.",
            "anyOf": [short, _closed(judge)],
        },
        "not": {"description": "Passes where this metric fails.", **_ref("metric")},
        "code": {"description": "Python that sees actual and expected, and sets result."},
        "python": {"description": "file.py:function", "type": "string"},
    }
    beside: Json = {name: {} for group in (*options.values(), judge) for name in group}
    metrics = {"metrics": _one_or_many(_ref("metric"))}
    case = _closed({key: {} for key in CASE_KEYS}, metrics)
    settings, composed = keys(Settings), {"defaults": {"type": "array"}}
    params = {"params": {"anyOf": [{"type": ["string", "null"]}, _ref("params")]}}
    cases = {"references": {"type": "array", "items": case}}
    defs |= {
        "metric": {
            "anyOf": [
                {"enum": [*CHECKS]},
                _closed(beside, keys(Common), keys(PythonOptions), kinds),
            ]
        },
        "params": _closed(settings, composed),
        "tests": _closed(settings, composed, keys(TestsFile), metrics, cases),
        "prompt": _closed(settings, composed, params, keys(PromptFile), {"tests": _ref("tests")}),
        # Open, since the user's own config groups and interpolated keys stand here.
        "project": {"type": "object", "properties": settings | composed | params | {"hydra": {}}},
    }
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "llmeval"}
    return (
        json.dumps(head | {"allOf": [_ref("project")], "$defs": defs}, separators=(",", ":")) + "\n"
    )
