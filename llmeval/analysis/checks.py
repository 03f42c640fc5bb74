"""Reads a metric as it was written, keeping only what can decide a score."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

from llmeval.core.jsontext import digest
from llmeval.core.parse import as_switch
from llmeval.core.settings import CALLING
from llmeval.core.types import Case

PYTHON_RULE = "metrics_rollup"
"""The Python rule's key in `VariantInfo.sources`."""
OBJECTS = "objects"
"""The key there of all callable objects whose stored form does not show them to be Python."""

_CONNECTION = ("api_base", "api_key", *CALLING)
_CONNECTION_EXTRAS = ("headers", "extra_headers")
SEMANTIC = "semantic_similarity"
_KINDS = ("not", "python", "code", "judge", SEMANTIC, "number", "max_cost")  # treated apart
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class WrittenMetric(NamedTuple):
    """A metric as its user wrote it. `options` has all of its keys but `name`, `skip` and `not`."""

    kind: str
    options: dict[str, Any]
    name: str = ""
    skip: bool = False
    negated: bool = False

    @classmethod
    def read(cls, spec: Any) -> Self:
        """From a name, a mapping or a function, as given or as stored. Nothing is refused."""
        if callable(spec) or (isinstance(spec, str) and _ADDRESS.search(spec)):
            spec = {"python": spec}
        options = dict(spec) if isinstance(spec, Mapping) else {str(spec): None}
        name, skip = str(options.pop("name", "")), bool(as_switch(options.pop("skip", False)))
        kind = next((kind for kind in _KINDS if kind in options), str(next(iter(options), "")))
        value = options.pop(kind, None)
        if kind == "not":
            inner = cls.read({**value, **options} if isinstance(value, Mapping) else value)
            merged = inner.options if isinstance(value, Mapping) else inner.options | options
            return cls(
                inner.kind, merged, name or inner.name, skip or inner.skip, not inner.negated
            )
        if kind == "judge":
            options |= value if isinstance(value, Mapping) else {"rubric": value or ""}
        elif kind == SEMANTIC and value is not None:
            options |= value if isinstance(value, Mapping) else {"model": value}
        elif kind != SEMANTIC:
            options[kind] = value
        return cls(kind, options, name, skip)

    @property
    def label(self) -> str:
        """What reports call it."""
        name = self.metric
        if self.kind == "python":
            found = re.search(r"(\w+)>*$", _text(self.options.get("python")))
            name = found[1] if found else name
        return self.name or (f"not_{name}" if self.negated else name)

    @property
    def metric(self) -> str:
        """The built-in check or the ready-made rubric that it is; otherwise its kind."""
        if self.kind == "judge":
            from llmeval.judges.rubrics import RUBRICS

            return rubric if (rubric := str(self.options.get("rubric"))) in RUBRICS else self.kind
        if self.kind in _KINDS or len(self.options) == 1:
            return self.kind
        from llmeval.metrics.registry import KINDS

        # An option may have been written first.
        return next((key for key in self.options if key in KINDS), self.kind)

    @property
    def source_key(self) -> str | None:
        """Its key in `VariantInfo.sources`. A check that calls nothing has none."""
        if self.kind == "python":
            return f"python {_text(self.options.get('python'))}"
        if self.kind == "code":
            from llmeval.usercode.syntax import snippet_hash

            return f"code {snippet_hash(str(self.options.get('code')))}"
        if self.kind == "judge":
            names = [_text(judge.get("model") or "default") for judge in self.judges(None)]
            like = [f"like {self.options['like']}"] if "like" in self.options else []
            return " ".join(["judge", *names, *like])
        if self.kind == SEMANTIC:
            return f"embedding {_text(self.embedder['model'])}"
        return None

    @property
    def embedder(self) -> dict[str, Any]:
        """The settings of the embedding model of a `semantic_similarity`."""
        return model_choice(self.options.get("model"), {})

    def judges(self, default: Any) -> list[dict[str, Any]]:
        """A judge's options for each model on its panel. `default` is the setting `judge_model`."""
        shared = {key: value for key, value in self.options.items() if key != "models"}
        panel = self.options.get("models")
        members = panel if panel and isinstance(panel, list) else [shared.get("model")]
        chosen = [member or default for member in members]
        return [model_choice(model, shared) for model in chosen]

    def written(self, default_judge: Any) -> str:
        """A hash that is equal for metrics that are written to score alike."""
        options: Any = self.options
        if self.kind == "judge":
            options = [j | {"model": _text(j["model"])} for j in self.judges(default_judge)]
        elif self.kind == SEMANTIC:
            options = options | {"model": self.embedder | {"model": self.source_key}}
        elif key := self.source_key:
            options = {k: v for k, v in options.items() if k != "timeout"} | {self.kind: key}
        return digest((self.negated, options))


def model_choice(model: Any, own: Mapping[str, Any]) -> dict[str, Any]:
    """A judge's name or settings under its `own` options, without how its endpoint is reached."""
    given = dict(model) if isinstance(model, Mapping) else {"model": model}
    merged = {"model": None} | given | {key: value for key, value in own.items() if key != "model"}
    if isinstance(extra := merged.get("extra"), Mapping):
        merged["extra"] = {k: v for k, v in extra.items() if k not in _CONNECTION_EXTRAS} or None
    kept = {key: value for key, value in merged.items() if key not in _CONNECTION}
    return {key: value for key, value in kept.items() if key != "extra" or value}


def own_metrics(case: Case) -> Iterator[tuple[int | None, Any]]:
    """A case's own metrics as written, each with its turn's index if it belongs to a turn."""
    yield from ((None, spec) for spec in case.metrics)
    for index, turn in enumerate(case.turns):
        yield from ((index, spec) for spec in turn.metrics)


def _text(value: Any) -> str:
    """A function's text holds its address, which differs from one process to the next."""
    return _ADDRESS.sub("", str(value))
