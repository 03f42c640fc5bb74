"""Makes variants ready to run, finding every fault that can be found before the first call."""

import functools
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from llmeval import datasets, metrics
from llmeval.core import secrets
from llmeval.core.errors import ConfigError, plural
from llmeval.core.jsontext import digest, plain
from llmeval.core.parse import inside
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case
from llmeval.core.variants import Variant
from llmeval.engine import Job
from llmeval.engine.cluster import Cluster, ClusterJob
from llmeval.models import Models
from llmeval.store import CaseSet, Store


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
        self._flat = flat
        self._sets: dict[Any, CaseSet] = {}
        self._chosen_from: dict[tuple[tuple[str, ...], tuple[str, ...]], set[CaseSet]] = {}
        self._validated: dict[Any, Job] = {}
        self.items: list[tuple[Job, VariantInfo, CaseSet]] = []
        for variant in variants:
            job = self.job(variant)
            if not (cases := self._selected(job)):
                continue
            if variant.settings.model == "recorded" and job.subject:
                most = max(len(case.outputs or "_") for case in cases)
                if most < variant.settings.n_tries:  # one reply counted twice is not two samples
                    job = self.job(replace(variant, settings=replace(job.settings, n_tries=most)))
            self._validate(job, cases)
            self.items.append((job, _info(job, len(cases)), cases))
        self._refuse_idle_selection(variants)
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
        return kind(variant, self.models, reviewer=_stand_in, **self.options)

    def _selected(self, job: Job) -> CaseSet | None:
        """A variant's cases; None if a selection leaves it none. Variants share equal sets."""
        settings, tests = job.settings, job.variant.tests
        files = settings.dataset, settings.columns, settings.sheet, settings.encoding
        asked = job.renderer.variables.names
        key = id(tests.references), digest((files, asked, job.variables, _skipping(job)))
        if key not in self._sets:
            self._sets[key] = CaseSet(self._read(job), asked=asked, live=not settings.dataset)
        if not (cases := self._sets[key]):
            raise ConfigError(f'{tests.where} has no cases. Add "references" or a "dataset".')
        if settings.cases or settings.tags:
            self._chosen_from.setdefault((tuple(settings.cases), tuple(settings.tags)), set()).add(
                cases
            )
        choice = settings.cases, settings.tags, settings.sample, settings.sample_seed
        if not any(choice[:3]) and settings.failed_in is None:
            return cases
        failed = job.variant.label if settings.failed_in is not None else None
        if (narrow := (key, digest((choice, settings.failed_in, failed)))) not in self._sets:
            chosen = datasets.select(
                self._failed(job, cases),
                names=settings.cases,
                tags=settings.tags,
                sample=settings.sample,
                seed=settings.sample_seed,
            )
            self._sets[narrow] = CaseSet(chosen, live=not settings.dataset)
        return self._sets[narrow] or None

    def _read(self, job: Job) -> Iterator[Case]:
        settings, tests, names = job.settings, job.variant.tests, job.variables
        cases = datasets.inline_cases(
            tests.references, tests.references_where, flat=self._flat, variables=names
        )
        if settings.dataset:
            rows = datasets.read_cases(
                self.root / os.path.expanduser(settings.dataset),
                settings.dataset,
                variables=names,
                columns=settings.columns,
                sheet=settings.sheet,
                encoding=settings.encoding,
            )
            cases = itertools.chain(cases, rows)
        skip_all, shared_gates, shared_any = _skipping(job)
        for case in cases:
            if not skip_all and shared_gates:
                yield case
                continue
            own = [*case.metrics, *(metric for turn in case.turns for metric in turn.metrics)]
            idle = all(metrics.is_skipped(spec, inside(case.where, "metrics")) for spec in own)
            yield replace(case, skip=True) if skip_all or (idle and (own or shared_any)) else case

    def _failed(self, job: Job, cases: Iterable[Case]) -> Iterable[Case]:
        """Those that did not pass under this variant, or if it is new, under this prompt."""
        if job.settings.failed_in is None:
            return cases
        with Store(self.root) as store:
            earlier = store.variants(store.run(job.settings.failed_in).id)
            same = [info for info in earlier if info.label == job.variant.label] or [
                info for info in earlier if info.prompt == job.variant.prompt.name
            ]
            keys = {
                entry.case.key
                for info in same
                for entry in store.entries(info, messages=False)
                if entry.verdict != "pass" and not entry.case.skip
            }
        return (case for case in cases if case.key in keys)

    def _refuse_idle_selection(self, variants: Sequence[Variant]) -> None:
        for (names, tags), sets in self._chosen_from.items():
            datasets.refuse_unmatched(itertools.chain(*sets), names, tags)
        if not self.items:
            run = variants[0].settings.failed_in
            reason = f"each passed in run {run}" if run else 'none fits both "cases" and "tags"'
            raise ConfigError(f"No case is left to run: {reason}.")

    def _validate(self, job: Job, cases: CaseSet) -> None:
        """Once for variants that differ only in what no case can be wrong about."""
        settings, subject = job.settings, job.subject
        kind = settings.model if subject and subject.traits.reads_case else None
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
            key = digest(
                (
                    job.variant.prompt.name,
                    job.settings.judge_model,
                    sorted(j.traits.name for j in job.judges),
                )
            )
            if seen.setdefault(key, places := {j.traits.endpoint for j in job.judges}) != places:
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
            for model in filter(None, [job.subject, *job.judges]):
                model.load()

    @functools.cached_property
    def warnings(self) -> list[str]:
        """What the user should know before trusting the results."""
        own = {
            judge.traits.name
            for job in self.jobs
            for judge in job.judges
            if job.subject and judge.traits.name == job.subject.traits.name
        }
        return [
            f"{name} judges its own replies, which models tend to favour." for name in sorted(own)
        ]

    @property
    def size(self) -> int:
        """The number of tries."""
        return sum(info.n_cases * info.rule.total for _, info, _ in self.items)

    def describe(self) -> str:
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


def _stand_in(*arguments: Any) -> metrics.Metric:
    from llmeval.review.standin import StandIn

    return StandIn(*arguments)


def _skipping(job: Job) -> tuple[bool, bool, bool]:
    """Whether the test is skipped, whether any shared check gates, and whether there is one."""
    tests = job.variant.tests
    gates = not all(metrics.is_skipped(spec, tests.metrics_where) for spec in tests.metrics)
    return tests.skip, gates or bool(job.settings.structured_output), bool(tests.metrics)


def _info(job: Job, n_cases: int) -> VariantInfo:
    variant, settings, rollup = job.variant, job.settings, job.variant.tests.rollup
    given = {key: value for key, value in asdict(settings).items() if value not in (None, [], {})}
    shared = plain(given.pop("vars", {}))
    extra = {"extra": secrets.masked(plain(settings.extra))} if settings.extra else {}
    template = [
        {"role": message.role, "content": message.content}
        | ({"images": list(message.images)} if message.images else {})
        for message in variant.prompt.messages
    ]
    choice = settings.dataset, settings.cases, settings.tags, settings.sample, settings.sample_seed
    if variant.prompt.code:
        template.append({"role": "code", "content": variant.prompt.code})
    return VariantInfo(
        prompt=variant.prompt.name,
        model="code" if variant.prompt.code else settings.model,
        label=variant.label,
        params=settings.sampling | extra | {f"vars.{key}": value for key, value in shared.items()},
        params_name=variant.params_name,
        dataset=variant.dataset_name,
        overrides=list(variant.overrides),
        settings=secrets.masked_settings(plain(given)) | ({"vars": shared} if shared else {}),
        template=template,
        metrics=secrets.masked_settings(plain(variant.tests.metrics)),
        rule=job.rule,
        rule_name=rollup.name if rollup else settings.rule,
        python_rule=bool(rollup),
        min_pass_rate=settings.min_pass_rate,
        early_stop=settings.early_stop and not rollup,
        n_cases=n_cases,
        identity=digest((template, job.subject and job.subject.traits.identity, shared, choice)),
    )
