"""A variant made ready to run: its model, prompt, metrics and rule built, and its cases checked."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from llmeval import metrics
from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import DIGEST_LENGTH, digest
from llmeval.core.parse import inside
from llmeval.core.rules import Rule
from llmeval.core.types import ROW_COLUMNS, Case, Message, Turn
from llmeval.core.variants import Variant
from llmeval.engine.budget import require_price
from llmeval.engine.rendering import Renderer
from llmeval.engine.rollup import PythonRule
from llmeval.engine.scoring import Scorer
from llmeval.judges import JudgeModels
from llmeval.metrics import Metric
from llmeval.models import Model, Models

_REMEMBERED = 512  # sets of per-case metrics


class Job:
    """Raises ConfigError for anything wrong with the variant. Then `validate` its cases.

    `offline` leaves the subject out, for grading stored replies. With `lenient`, a metric that
    only gives a value is enough for a case. `reviewer` is `metrics.Context.reviewer`.
    """

    def __init__(
        self,
        variant: Variant,
        models: Models,
        *,
        offline: bool = False,
        lenient: bool = False,
        reviewer: Callable[..., Metric] | None = None,
    ) -> None:
        self.variant, self.settings, self._lenient = variant, variant.settings, lenient
        settings, tests, root = variant.settings, variant.tests, models.root
        self.models = models
        self.renderer = Renderer(variant.prompt, root)
        self.subject: Model | None = None
        if self.renderer.code and not offline:
            self.subject = models.code(self.renderer.code, settings)
        elif not offline:
            self.subject = models.get(settings, variant.place("model"))
        self.rule = Rule.parse(settings.rule, settings.n_tries, variant.place("rule"))
        self.python_rule = tests.rollup and PythonRule(
            tests.rollup, root, inside(tests.where, "metrics_rollup"), settings.timeout
        )
        self.judges: dict[Model, None] = {}
        self.judge_models = JudgeModels(models, settings)
        self._context = metrics.Context(root, settings, self.judge_models, reviewer)
        self._structure = None
        if output := settings.structured_output:
            self._structure = metrics.Structure(output, variant.place("structured_output.schema"))
        self._shared = self.build(tests.metrics, tests.metrics_where, trusted=True)
        self._scorer = Scorer(self._shared, self._structure, lenient=lenient)
        self._scorers: dict[str, Scorer] = {}
        self._grading = self._identity(self._scorer, (tests.metrics, settings.structured_output))

    def build(self, specs: Iterable[Any], where: str, *, trusted: bool) -> list[Metric]:
        """Metrics from a list of them as written at `where`."""
        built = [
            metrics.build(spec, self._context, inside(where, index), trusted=trusted)
            for index, spec in enumerate(specs)
        ]
        self.judges |= dict.fromkeys(model for metric in built for model in metric.models)
        return built

    @staticmethod
    def _identity(scorer: Scorer, written: Any) -> str:
        return digest((written, [metric.identity for metric in scorer.metrics.values()]))

    def scorer(self, case: Case, turn: int | None = None) -> Scorer:
        """The metrics for a case's last reply, or those of its scripted turn at this index."""
        specs = case.metrics if turn is None else case.turns[turn].metrics
        if not specs and turn is None:
            return self._scorer
        inline = case.where.startswith(self.variant.tests.references_where)
        key = digest((specs, turn, trusted := inline or not self.settings.dataset))
        if key not in self._scorers:
            if len(self._scorers) >= _REMEMBERED:
                self._scorers.clear()
            place = case.where if turn is None else inside(inside(case.where, "turns"), turn)
            own = self.build(specs, inside(place, "metrics"), trusted=trusted)
            if turn is None:
                self._scorers[key] = Scorer(
                    [*self._shared, *own], self._structure, lenient=self._lenient
                )
            else:
                self._scorers[key] = Scorer(own, prefix=f"turn {turn + 1}: ", lenient=self._lenient)
        return self._scorers[key]

    @property
    def variables(self) -> set[str]:
        """The names that the prompt and the test's metrics take from each case."""
        return self.renderer.variables.names.union(*(m.variables for m in self._shared))

    @property
    def called(self) -> list[Model]:
        """The subject and the judges: all of them, once the cases have been validated."""
        return [*filter(None, [self.subject]), *self.judges]

    def bound(self, case: Case) -> Case:
        """The case with the shared variables in its input."""
        if not self.settings.vars:
            return case
        return replace(case, input=self.settings.vars | case.input | self.variant.swept_vars)

    def checks(self, case: Case) -> Iterator[tuple[int | None, Scorer, Case]]:
        """Each turn's index, metrics and view of a bound case; last, with None, the case's own."""
        for index, turn in enumerate(case.turns):
            if turn.metrics:
                yield index, self.scorer(case, index), _expecting(case, turn)
        last = case.turns[-1] if case.turns and case.expected is UNSET else None
        yield None, self.scorer(case), _expecting(case, last) if last else case

    def request(self, case: Case, messages: list[Message]) -> str:
        """Names all that determines the replies to a bound case. A repeated case gets its own."""
        if not self.subject:
            return ""
        info = self.subject.info
        seen = (case.input, case.name, case.outputs or None) if info.reads_case else None
        return digest(
            (info.identity, messages, case.turns and _said(case), seen, case.key[DIGEST_LENGTH:])
        )

    def grading(self, case: Case) -> str:
        """Names all that determines the scores of a reply to a bound case."""
        own = None
        if case.metrics or case.turns:
            written = case.metrics, case.turns
            own = [self._identity(scorer, written) for _, scorer, _ in self.checks(case)]
        return digest((self._grading, case.input, case.expected is UNSET or [case.expected], own))

    def validate(self, cases: Iterable[Case]) -> None:
        """Check each case against the prompt and its metrics."""
        recorded = self.settings.model == "recorded"
        asks = bool(self.subject and not self.subject.info.reads_case)
        fixed = asks and not self.variables and not any(m.runs_user_code for m in self._shared)
        enough = bool(self._structure) or self._decided(self._shared, skipped=False)
        unasked: Case | None = None
        for own in cases:
            case = self.bound(own)
            if self.subject:
                self.renderer.validate(case, needs_question=asks)
            if fixed and not (case.history or case.turns or case.metrics):
                self._refuse_same_question(unasked := unasked or own, own)
            if recorded and self.subject:
                self._validate_recorded(case)
            if case.metrics or case.turns or not enough:
                self._validate_metrics(case)
            else:
                for metric in self._shared:
                    metric.validate(case)

    def _refuse_same_question(self, first: Case, other: Case) -> None:
        """Cases with different inputs, none of which the prompt uses, test one question."""
        names = [name for name in other.input if name not in ROW_COLUMNS]
        if names and first.key[:DIGEST_LENGTH] != other.key[:DIGEST_LENGTH]:
            raise ConfigError(
                f"{self.variant.prompt.where} uses no variable of {other.where}, so every case "
                f'would ask the same. Write <<{names[0]}>> in it, in quotes if the text holds " #".'
            )

    def _decided(self, found: list[Metric], *, skipped: bool) -> bool:
        gating = [metric for metric in found if not metric.skip]
        free = self._lenient or skipped or not gating
        return bool(found) and (free or any(metric.decides for metric in gating))

    def _validate_metrics(self, case: Case) -> None:
        found: list[Metric] = []
        for _, scorer, view in self.checks(case):
            for metric in scorer.metrics.values():
                metric.validate(view)
                found.append(metric)
        for index, turn in enumerate(case.turns[:-1]):
            if turn.expected is not UNSET and not turn.metrics:
                place = inside(inside(case.where, "turns"), index)
                raise ConfigError(f'{place} has "expected", but no "metrics" to check it with.')
        if (
            self._structure
            or self._decided(found, skipped=case.skip)
            or (self._lenient and not found)
        ):
            return
        if found:
            raise ConfigError(
                f'{case.where} has no metric that can pass or fail. Give "{found[0].name}" a '
                '"pass_at", or "skip: true" to only show its score.'
            )
        raise ConfigError(
            f"{case.where} has no metric, so nothing would be checked. Add one, such as "
            f'"metrics: [exact_match]", to the case or to {self.variant.tests.where.rstrip(":")}.'
        )

    def _validate_recorded(self, case: Case) -> None:
        if not case.outputs:
            raise ConfigError(f'{case.where} has no "output" for the model "recorded" to replay.')
        if case.turns:
            raise ConfigError(f'{case.where}: "recorded" cannot play "turns". Use "history".')
        if len(case.outputs) < self.settings.n_tries:
            raise ConfigError(
                f"{case.where} has {len(case.outputs)} recorded replies, but other cases have "
                f'more. Add the rest, or set "n_tries" to {len(case.outputs)}.'
            )

    def require_prices(self) -> None:
        """What a budget needs, once the cases have been validated."""
        for model in self.called:
            require_price(model, self.variant.place("budget"))


def _expecting(case: Case, turn: Turn) -> Case:
    return replace(case, expected=turn.expected)


def _said(case: Case) -> list[str]:
    return [turn.user for turn in case.turns]
