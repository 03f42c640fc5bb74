"""Hashes what a variant's checks and application depend on besides the way they are written."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from llmeval.analysis.checks import OBJECTS, PYTHON_RULE, SEMANTIC, WrittenMetric, model_choice
from llmeval.core.jsontext import digest, plain
from llmeval.core.placeholders import Template
from llmeval.core.runs import Source
from llmeval.engine import Job
from llmeval.models.applications.identity import definition_hash, project_files
from llmeval.usercode import live, reach

_PYTHON = "python/", "python:"


class Sources:
    """Works out each hash once for all the variants of a run."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._functions: dict[Any, Source] = {}
        self._variants: dict[Any, dict[str, Source]] = {}

    def of_checks(self, job: Job, own: Sequence[Any]) -> dict[str, Source]:
        """`VariantInfo.sources`. `own` has the metrics that inline cases add to the test's."""
        settings, tests = job.settings, job.variant.tests
        written = tests.metrics, tests.rollup, settings.judge_model, settings.providers
        key = id(tests.references), digest((written, settings.applications))
        if key not in self._variants:
            # A dataset's rows can run no Python, and can only ask the default judge.
            from_rows = ["judge"] if settings.judge_model else []
            found = self._of_metrics([*tests.metrics, *own, *from_rows], job)
            if tests.rollup:
                found[PYTHON_RULE] = self._snippet(tests.rollup.code)
            self._variants[key] = found
        return self._variants[key]

    def _of_metrics(self, specs: Iterable[Any], job: Job) -> dict[str, Source]:
        found: dict[str, dict[str, Source]] = {}
        for spec in specs:
            if (check := WrittenMetric.read(spec)).source_key:
                # The gate sees a function as it was stored, where several may look alike.
                key = WrittenMetric.read(plain(spec)).source_key or OBJECTS
                source = self._of_check(check, job)
                found.setdefault(key, {})[source.hash] = source
        return {key: _joined(list(sources.values())) for key, sources in found.items()}

    def _of_check(self, check: WrittenMetric, job: Job) -> Source:
        default = job.settings.judge_model
        if check.kind == "judge":
            judges = [self._judge(judge, job) for judge in check.judges(default)]
            like = check.options.get("like")
            return _joined([*judges, *([self._reviews(str(like))] if like else [])])
        if check.kind == SEMANTIC:
            return self._judge(check.embedder, job)
        written = check.options.get(check.kind)
        code = self._snippet(str(written)) if check.kind == "code" else self._function(written)
        # Python metrics may ask the default judge.
        return _joined([code, self._judge(model_choice(default, {}), job)]) if default else code

    def _judge(self, choice: dict[str, Any], job: Job) -> Source:
        """The model's name counts here as well, since stored settings may have masked it."""
        model = choice["model"]
        if callable(model):
            return Source(self._function(model).hash)
        providers = choice.get("providers") or job.settings.providers
        behind = [*self._code_of(model, providers), *self._service(str(model), job)]
        return Source(_joined([Source(digest(model)), *behind]).hash)

    def _service(self, model: str, job: Job) -> list[Source]:
        """The endpoint or the command that answers under a model's name, if there is one."""
        settings = replace(job.settings, model=model)
        if not (definition := settings.application):
            return []
        files = project_files(definition, self._root, "applications")
        return [Source(definition_hash(definition, files))]

    def _code_of(self, model: Any, providers: Iterable[Any]) -> list[Source]:
        """The Python that may answer under a model's name."""
        functions = []
        for provider in providers:
            by_name = getattr(provider, "__self__", None)  # as `run_experiment` gives its models
            functions.append(by_name.get(model) if isinstance(by_name, dict) else provider)
        if str(model).startswith(_PYTHON):
            functions.append(model[len("python/") :])
        return [self._function(function) for function in functions if function]

    def application(self, job: Job) -> str:
        """`VariantInfo.application`."""
        if code := job.variant.prompt.code:
            template = Template(code, job.variant.prompt.where, braces=job.variant.prompt.braces)
            return self._snippet(template.fill(dict.fromkeys(template.names, "value"))).hash
        if not (job.subject and job.subject.info.kind == "application"):
            return ""
        if job.service:
            return self._service(job.settings.model, job)[0].hash
        found = self._code_of(job.settings.model, job.settings.providers)
        return _joined(found).hash if found else ""

    def tools(self, job: Job) -> dict[str, str]:
        """`VariantInfo.tools`."""
        targets = job.tools.targets if job.tools else {}
        return {name: self._function(target).hash for name, target in targets.items()}

    def _snippet(self, code: str) -> Source:
        if (key := ("code", code)) not in self._functions:
            self._functions[key] = reach.of_snippet(code, self._root)
        return self._functions[key]

    def _function(self, target: Any) -> Source:
        if (key := id(target) if callable(target) else str(target)) not in self._functions:
            self._functions[key] = (
                live.of_function(target, self._root)
                if callable(target)
                else reach.of_target(str(target), self._root)
            )
        return self._functions[key]

    def _reviews(self, reviewer: str) -> Source:
        from llmeval.api.review_sets import stored_reviews
        from llmeval.review.reviewers import usual_spelling

        with stored_reviews(self._root) as stored:
            reviews = stored.current()
        name = usual_spelling(reviewer, {review.reviewer for review in reviews})
        own = [
            (review.key, review.scale, review.score, review.comment, review.origin == "accepted")
            for review in reviews
            if review.reviewer == name
        ]
        return Source(digest(sorted(own)))


def _joined(sources: Sequence[Source]) -> Source:
    """Several sources as one, which is unknown if any of them is."""
    if not all(source.hash for source in sources):
        return reach.UNKNOWN
    if any(source.variables is None for source in sources):
        variables = None
    else:
        variables = sorted({name for source in sources for name in source.variables or ()})
    return Source(digest([source.hash for source in sources]), variables)
