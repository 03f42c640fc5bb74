"""Makes variants ready to run, finding every fault that can be found before the first call."""

import copy
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from msgspec.structs import replace

from llmeval import metrics
from llmeval.api.case_sets import CaseSets
from llmeval.api.describing import describe
from llmeval.api.gates import GateMatcher, left_out
from llmeval.api.sources import Sources
from llmeval.core.errors import ConfigError, plural
from llmeval.core.jsontext import digest
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case
from llmeval.core.variant_names import named
from llmeval.core.variants import Variant
from llmeval.engine import Job
from llmeval.engine.batch_rules import is_batched, validate_for_batch
from llmeval.engine.budget import require_price
from llmeval.engine.grader import Grader
from llmeval.engine.ray import Cluster, ClusterGrader
from llmeval.engine.validation import validate
from llmeval.judges import self_judging
from llmeval.models import Models
from llmeval.store import CaseSet


class Planned(NamedTuple):
    """A variant, as the engine and as the store know it, with its cases."""

    job: Job
    info: VariantInfo
    cases: CaseSet


class Plan:
    """Checked variants with their cases. It needs no API key until it is loaded.

    Nothing changes a plan: `narrowed` and `described` give new ones.
    """

    def __init__(self, variants: Sequence[Variant], root: Path, job_type: type[Job] = Job) -> None:
        self.root, self._job_type = root, job_type
        self.models = _models(variants, root)
        self._case_sets, self._sources = CaseSets(root), Sources(root)
        self._gates = GateMatcher()
        self._validated: dict[Any, Job] = {}
        self.items = _with_names(list(filter(None, map(self.planned, variants))))
        self._case_sets.refuse_unmatched()
        if not self.items:
            run = variants[0].settings.failed_in
            reason = f"each passed in run {run}" if run else 'none fits both "cases" and "tags"'
            if self._case_sets.notices:
                reason = "each is one of the prompt's own examples"
            raise ConfigError(f"No case is left to run: {reason}.")
        self._gates.refuse_unmatched()
        settings = [job.settings for job in self.jobs]
        budgets = {s.budget for s in settings if s.budget is not None}
        if len(budgets) > 1:
            raise ConfigError('"budget" covers the whole run. Give it one value, such as 0.5.')
        self.budget = min(budgets, default=None)
        self.batch = is_batched(self.jobs)
        for job, _, cases in self.items if self.batch else ():
            validate_for_batch(job, cases)
        self.cache = all(s.cache for s in settings)
        for job in self.jobs if self.budget is not None else ():
            for model in job.called:
                require_price(model, job.variant.place("budget"))
        self._refuse_swept_judges()
        self._refuse_swept_users()

    @property
    def jobs(self) -> list[Job]:
        return [item.job for item in self.items]

    def planned(self, variant: Variant) -> Planned | None:
        """A variant made ready with this plan's models; None if a selection leaves it no case."""
        job = self._job(variant)
        if not (cases := self._case_sets.of(job)):
            return None
        if job.subject and job.subject.info.kind == "recorded":
            most = max(len(case.outputs) if case.outputs else 1 for case in cases)
            if most < variant.settings.n_tries:  # one reply counted twice is not two samples
                job = self._job(replace(variant, settings=replace(job.settings, n_tries=most)))
        self._validate(job, cases)
        info = replace(
            describe(job, len(cases)),
            sources=self._sources.of_checks(job, self._case_sets.inline_metrics(job)),
            application=self._sources.application(job),
            gates=self._gates.of(job, cases),
            tools=self._sources.tools(job),
        )
        return Planned(job, info, cases)

    def _job(self, variant: Variant) -> Job:
        grader = ClusterGrader if isinstance(self.models, Cluster) else Grader
        return self._job_type(grader(variant, self.models, _reviewer_judge))

    def _validate(self, job: Job, cases: CaseSet) -> None:
        """Validate the cases, unless that was done for a variant that reads them alike."""
        settings, subject = job.settings, job.subject
        is_chat = not subject or subject.info.kind == "chat"
        kind = None if is_chat else (settings.model, settings.application)
        judging = settings.judge_model, settings.api_base and settings.model, settings.api_base
        parts = job.variant.prompt, job.variant.tests.metrics, settings.vars, settings.n_tries
        solving = (
            settings.user,
            settings.inputs,
            settings.tools,
            job.tools and job.tools.takes_context,
        )
        key = cases, digest((parts, solving, kind, judging, bool(settings.structured_output)))
        if twin := self._validated.get(key):
            job.grader.judges |= twin.grader.judges
        else:
            validate(job, cases, self._case_sets.unselected(cases))
            self._validated[key] = job

    def _refuse_swept_judges(self) -> None:
        """A judge that took a swept `api_base` would grade each variant differently."""
        seen: dict[str, set[str]] = {}
        for job in self.jobs:
            names = sorted(judge.info.name for judge in job.grader.judges)
            key = digest((job.variant.prompt.name, job.settings.judge_model, names))
            endpoints = {judge.info.endpoint for judge in job.grader.judges}
            if seen.setdefault(key, endpoints) != endpoints:
                raise ConfigError(
                    f"{job.variant.place('api_base')} would send each variant to a different "
                    'judge. Give the judge its own, as in "judge_model: {model: ..., api_base: '
                    "...}\"; null there means the provider's own endpoint."
                )

    def _refuse_swept_users(self) -> None:
        """Likewise, each variant would talk to another simulated user."""
        seen: dict[str, str] = {}
        for job in self.jobs:
            if job.simulated:
                info = job.simulated.model.info
                key = digest((job.variant.prompt.name, job.settings.user, job.settings.judge_model))
                if seen.setdefault(key, info.endpoint) != info.endpoint:
                    raise ConfigError(
                        f"{job.variant.place('api_base')} would give each variant a different "
                        'simulated user. Give "user" its own "model" and "api_base".'
                    )

    def narrowed(self, keep: Callable[[VariantInfo, Case], bool]) -> Self:
        """The plan with only some cases, and without the variants that this leaves none."""
        items = []
        subset = functools.cache(CaseSet.subset)  # variants that keep the same cases share them
        for job, info, cases in self.items:
            kept = subset(cases, frozenset(case.position for case in cases if keep(info, case)))
            if kept:
                gates = GateMatcher().of(job, kept)
                items.append(Planned(job, replace(info, n_cases=len(kept), gates=gates), kept))
        return self._with(items)

    def described(self, change: Callable[[VariantInfo], VariantInfo]) -> Self:
        """The plan, with another description of each variant for the store."""
        return self._with([item._replace(info=change(item.info)) for item in self.items])

    def _with(self, items: Sequence[Planned]) -> Self:
        other = copy.copy(self)
        other.items = _with_names(items)
        return other

    def load(self) -> None:
        """Find every API key, then start local models and Ray. Those would stall a run."""
        called = [model for job in self.jobs for model in job.called]
        for model in sorted(called, key=lambda model: model.info.name.startswith("local/")):
            model.load()
        if isinstance(self.models, Cluster):
            self.models.pool.start()

    @property
    def warnings(self) -> list[str]:
        """What the user should know before trusting the results."""
        own = {
            judge.info.name
            for job in self.jobs
            for judge in job.grader.judges
            if job.subject and judge.info.name == job.subject.info.name
        }
        called = (model for job in self.jobs for model in (job.subject, *job.grader.judges))
        notices = {model.info.notice for model in called if model and model.info.notice}
        notices.update(text for job in self.jobs for text in job.variant.prompt.notices)
        unchecked = left_out([(job, info) for job, info, _ in self.items])
        notices.update(self._case_sets.notices, self._case_sets.file_notices)
        return [*map(self_judging, sorted(own)), *sorted(notices), *unchecked]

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


def _with_names(items: Sequence[Planned]) -> tuple[Planned, ...]:
    infos = named([item.info for item in items])
    return tuple(item._replace(info=info) for item, info in zip(items, infos, strict=True))


def _models(variants: Sequence[Variant], root: Path) -> Models:
    """Where the run's work is done."""
    engines = {(s.engine, s.ray_address, s.ray_workers) for s in (v.settings for v in variants)}
    if len(engines) > 1:
        raise ConfigError('"engine" and its "ray_" settings must be the same for a whole run.')
    settings = variants[0].settings
    return Cluster(root, settings) if settings.engine == "ray" else Models(root)


def _reviewer_judge(options: Any, context: metrics.Context, where: str) -> metrics.Metric:
    from llmeval.api.review_sets import stored_reviews
    from llmeval.review.reviewer_judge import ReviewerJudge

    with stored_reviews(context.root) as stored:
        return ReviewerJudge(options, context, where, stored.current(), stored.drafts)
