"""A variant's metrics: those of its test, and those that a case or a turn adds."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from llmeval import metrics
from llmeval.core import keys
from llmeval.core.jsontext import digest
from llmeval.core.parse import inside
from llmeval.core.types import Case
from llmeval.core.variants import Variant
from llmeval.engine.scoring import Scorer
from llmeval.judges import JudgeModels
from llmeval.metrics import Metric
from llmeval.models import Model, Models

_REMEMBERED = 512  # sets of per-case metrics


class Grader:
    """Builds each case's scorers. Raises ConfigError for a metric that is wrongly written.

    `reviewer` builds the judge `like`: see `metrics.Context`.
    """

    def __init__(
        self, variant: Variant, models: Models, reviewer: Callable[..., Metric] | None = None
    ) -> None:
        self.variant, self.models = variant, models
        settings, tests = variant.settings, variant.tests
        self.judges: dict[Model, None] = {}
        """The models of the metrics that have been built so far."""
        self.judge_models = JudgeModels(models, settings)
        images = any(message.images for message in variant.prompt.messages)
        self._context = metrics.Context(
            models.root, settings, self.judge_models, reviewer, images, self.has_application
        )
        self.structure = None
        if output := settings.structured_output:
            self.structure = metrics.Structure(output, variant.place("structured_output.schema"))
        self.shared = self.build(tests.metrics, tests.metrics_where, trusted=True)
        """The test's metrics, which every case has."""
        self._scorer = Scorer(self.shared, self.structure, lenient=tests.from_python)
        self._scorers: dict[str, Scorer] = {}
        self._shared_key = _key(self._scorer, (tests.metrics, settings.structured_output))

    def has_application(self) -> bool:
        """Whether the subject is an application or a record, and no bare model."""
        variant = self.variant
        if variant.prompt.code:
            return True
        if variant.settings.model.startswith(("local/", "local:")):
            return False
        return self.models.provider(variant.settings, variant.place("model")) is None

    def build(self, specs: Iterable[Any], where: str, *, trusted: bool) -> list[Metric]:
        """Metrics from a list of them as written at `where`."""
        built = [
            metrics.build(spec, self._context, inside(where, index), trusted=trusted)
            for index, spec in enumerate(specs)
        ]
        self.judges |= dict.fromkeys(model for metric in built for model in metric.models)
        return built

    def scorer(self, case: Case, turn: int | None = None) -> Scorer:
        """The metrics for a case's last reply, or those of its scripted turn at this index."""
        specs = case.metrics if turn is None else case.turns[turn].metrics
        if not specs and turn is None:
            return self._scorer
        tests = self.variant.tests
        trusted = case.where.startswith(tests.references_where) or not self.variant.settings.dataset
        if (key := digest((specs, turn, trusted))) not in self._scorers:
            if len(self._scorers) >= _REMEMBERED:
                self._scorers.clear()
            place = case.where if turn is None else inside(inside(case.where, "turns"), turn)
            own = self.build(specs, inside(place, "metrics"), trusted=trusted)
            if turn is None:
                scorer = Scorer([*self.shared, *own], self.structure, lenient=tests.from_python)
            else:
                scorer = Scorer(own, prefix=f"turn {turn + 1}: ", lenient=tests.from_python)
            self._scorers[key] = scorer
        return self._scorers[key]

    def checks(self, case: Case) -> Iterator[tuple[int | None, Scorer, Case]]:
        """Each turn's index, metrics and view of a bound case; last, with None, the case's own."""
        for index, turn in enumerate(case.turns):
            if turn.metrics:
                yield index, self.scorer(case, index), replace(case, expected=turn.expected)
        if case.turns and case.expected is UNSET:
            case = replace(case, expected=case.turns[-1].expected)
        yield None, self.scorer(case), case

    def key(self, case: Case) -> str:
        """The hash of all that determines the scores of a reply to a bound case."""
        own = None
        if case.metrics or case.turns:
            own = [_key(scorer, (case.metrics, case.turns)) for _, scorer, _ in self.checks(case)]
        return keys.grading_key(self._shared_key, case, own)


def _key(scorer: Scorer, written: Any) -> str:
    return keys.metrics_key(written, [metric.identity for metric in scorer.metrics.values()])
