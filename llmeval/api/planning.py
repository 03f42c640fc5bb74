"""Makes variants ready to run, finding every fault that can be found before the first call."""

import functools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from llmeval import metrics
from llmeval.api.case_sets import CaseSets
from llmeval.api.describing import describe
from llmeval.api.sources import Sources
from llmeval.core.errors import ConfigError, plural
from llmeval.core.jsontext import digest
from llmeval.core.runs import VariantInfo
from llmeval.core.variants import Variant
from llmeval.engine import Job
from llmeval.engine.ray import Cluster, ClusterJob
from llmeval.judges import self_judging
from llmeval.models import Models
from llmeval.store import CaseSet


class Plan:
    """Checked variants with their cases. `options` go to each `Job`.

    Without `keyed`, missing API keys are no error. `flat` lets inline cases be flat rows.
    """

    def __init__(
        self,
        variants: Sequence[Variant],
        root: Path,
        *,
        keyed: bool = True,
        flat: bool = False,
        **options: Any,
    ) -> None:
        self.root, self.options = root, options
        self.models = _models(variants, root, keyed=keyed)
        sets, sources = CaseSets(root, flat=flat), Sources(root)
        self._validated: dict[Any, Job] = {}
        self.items: list[tuple[Job, VariantInfo, CaseSet]] = []
        for variant in variants:
            job = self.job(variant)
            if not (cases := sets.of(job)):
                continue
            if variant.settings.model == "recorded" and job.subject:
                most = max(len(case.outputs or "_") for case in cases)
                if most < variant.settings.n_tries:  # one reply counted twice is not two samples
                    job = self.job(replace(variant, settings=replace(job.settings, n_tries=most)))
            self._validate(job, cases)
            info = replace(
                describe(job, len(cases)),
                sources=sources.of_checks(job, sets.inline_metrics(job)),
                application=sources.application(job),
            )
            self.items.append((job, info, cases))
        sets.refuse_unmatched()
        if not self.items:
            run = variants[0].settings.failed_in
            reason = f"each passed in run {run}" if run else 'none fits both "cases" and "tags"'
            raise ConfigError(f"No case is left to run: {reason}.")
        settings = [job.settings for job in self.jobs]
        budgets = {s.budget for s in settings if s.budget is not None}
        if len(budgets) > 1:
            raise ConfigError('"budget" covers the whole run. Give it one value, such as 0.5.')
        self.budget = min(budgets, default=None)
        self.cache = all(s.cache for s in settings)
        for job in self.jobs if self.budget is not None else ():
            job.require_prices()
        self._refuse_wandering_judges()

    @property
    def jobs(self) -> list[Job]:
        return [job for job, _, _ in self.items]

    def job(self, variant: Variant) -> Job:
        kind = ClusterJob if isinstance(self.models, Cluster) else Job
        return kind(variant, self.models, reviewer=_reviewer_judge, **self.options)

    def _validate(self, job: Job, cases: CaseSet) -> None:
        """Once for variants that differ only in what no case can be wrong about."""
        settings, subject = job.settings, job.subject
        kind = settings.model if subject and subject.info.reads_case else None
        judging = settings.judge_model, settings.api_base and settings.model, settings.api_base
        parts = job.variant.prompt, job.variant.tests.metrics, settings.vars, settings.n_tries
        key = cases, digest((parts, kind, judging, bool(settings.structured_output)))
        if twin := self._validated.get(key):
            job.judges |= twin.judges
        else:
            job.validate(cases)
            self._validated[key] = job

    def _refuse_wandering_judges(self) -> None:
        """A judge that took a swept `api_base` would grade each variant differently."""
        seen: dict[str, set[str]] = {}
        for job in self.jobs:
            names = sorted(judge.info.name for judge in job.judges)
            key = digest((job.variant.prompt.name, job.settings.judge_model, names))
            if seen.setdefault(key, places := {j.info.endpoint for j in job.judges}) != places:
                raise ConfigError(
                    f"{job.variant.place('api_base')} would send each variant to a different "
                    'judge. Give the judge its own, as in "judge_model: {model: ..., api_base: '
                    "...}\"; null there means the provider's own endpoint."
                )

    def narrow(self, chosen: Mapping[str, Collection[str]]) -> None:
        """Keep the cases with these keys, by variant label. What is left must have its API keys."""
        self.models, self._validated = _models([j.variant for j in self.jobs], self.root), {}
        whole, self.items = self.items, []
        for unkeyed, info, cases in whole:
            if keys := chosen.get(info.label):
                job = self.job(unkeyed.variant)
                if len(keys) < len(cases):
                    kept = (case for case in cases if case.key in keys)
                    cases = CaseSet(kept, live=not job.settings.dataset)
                self._validate(job, cases)
                self.items.append((job, replace(info, n_cases=len(cases)), cases))

    def load(self) -> None:
        """Download and start local models. Do it before the run, which it would stall."""
        if isinstance(self.models, Cluster):
            self.models.pool.start()
        for job in self.jobs:
            for model in job.called:
                model.load()

    @functools.cached_property
    def warnings(self) -> list[str]:
        """What the user should know before trusting the results."""
        own = {
            judge.info.name
            for job in self.jobs
            for judge in job.judges
            if job.subject and judge.info.name == job.subject.info.name
        }
        return [self_judging(name) for name in sorted(own)]

    @property
    def size(self) -> int:
        """The number of tries."""
        return sum(info.n_cases * info.rule.total for _, info, _ in self.items)

    def headline(self) -> str:
        """Such as `2 variants x 3 cases x 5 tries = 30 tries`."""

        def span(counts: set[int], noun: str) -> str:
            return (f"{min(counts):,} to " if len(counts) > 1 else "") + plural(max(counts), noun)

        infos = [info for _, info, _ in self.items]
        cases, tries = {info.n_cases for info in infos}, {info.rule.total for info in infos}
        factors = plural(len(infos), "variant"), span(cases, "case"), span(tries, "try")
        bound = "at most " if any(info.early_stop for info in infos) else ""
        return f"{' x '.join(factors)} = {bound}{plural(self.size, 'try')}"


def _models(variants: Sequence[Variant], root: Path, *, keyed: bool = True) -> Models:
    """Where the run's work is done."""
    engines = {(s.engine, s.ray_address, s.ray_workers) for s in (v.settings for v in variants)}
    if len(engines) > 1:
        raise ConfigError('"engine" and its "ray_" settings must be the same for a whole run.')
    settings = variants[0].settings
    return (
        Cluster(root, settings, keyed=keyed)
        if settings.engine == "ray"
        else Models(root, keyed=keyed)
    )


def _reviewer_judge(*arguments: Any) -> metrics.Metric:
    from llmeval.review.reviewer_judge import ReviewerJudge

    return ReviewerJudge(*arguments)
