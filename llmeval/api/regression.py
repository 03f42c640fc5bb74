"""The whole regression gate: a run against a baseline, which stops once a fall is proven."""

import functools
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import msgspec
from msgspec.structs import replace

from llmeval import usercode
from llmeval.analysis.compare import Comparisons, compare
from llmeval.analysis.gate import is_same_run
from llmeval.analysis.pairing import Side, find_side, run_side
from llmeval.analysis.watching import Watcher
from llmeval.api.execution import OpenRun, Prepared, uses_batches
from llmeval.api.planning import Plan
from llmeval.api.projects import Folder, prepare_run
from llmeval.api.results import Results, WithVerdict
from llmeval.api.resuming import nothing_to_resume
from llmeval.api.rounds import MOST_ENTRIES, Round, Row, ShuffledRun
from llmeval.api.tasks import task_forms
from llmeval.core.errors import ConfigError, Notify
from llmeval.core.events import Listener
from llmeval.core.reads import ABSENT, ENVIRONMENT, VARIABLE
from llmeval.core.rules import worst
from llmeval.core.runs import SUBJECT, RunInfo, VariantInfo
from llmeval.core.secrets import redact
from llmeval.core.types import Case, Entry, Verdict
from llmeval.store import Store
from llmeval.store.database import stored
from llmeval.store.reader import FOLDER


class BaselineResults(WithVerdict):
    """How a run came out against its baseline. It is true only if the `verdict` is "pass".

    `results` is the run, and `comparison` what `llmeval compare` knows of it. Both are None if
    nothing was called, since it was clear beforehand that the gate could not pass.

    >>> import llmeval
    >>> accepted = llmeval.run(["prompts=math"])
    >>> gate = llmeval.run_against(accepted.id, ["prompts=math"])
    >>> gate.verdict, gate.comparison.pairs[0].difference
    ('pass', 0.0)
    """

    def __init__(
        self, results: Results | None, comparison: Comparisons | None, obstacles: Sequence[str] = ()
    ) -> None:
        self.results, self.comparison, self._obstacles = results, comparison, obstacles

    @functools.cached_property
    def verdict(self) -> Verdict:
        """By the comparison and the setting `gates`. `min_pass_rate` has no say."""
        if self.results is None or self.comparison is None:
            return "inconclusive"
        variants = self.results.summary.variants
        return worst([self.comparison.verdict, *(g.verdict for v in variants for g in v.gates)])

    @property
    def reason(self) -> str:
        """The verdict in a few sentences."""
        from llmeval.reports import baseline_run

        if self.results is None or self.comparison is None:
            return baseline_run.refusal(self._obstacles)
        return baseline_run.reason(self.comparison, self.results.summary)

    def __repr__(self) -> str:
        return f"<{self.verdict}: {self.reason}>"


class BaselineRun:
    """A prepared run with its baseline. `open` it unless it has `obstacles`, then `conclude`."""

    def __init__(self, prepared: Prepared, baseline: int | str | PathLike[str]) -> None:
        self.prepared, root = prepared, prepared.plan.root
        store = Store(root if (root / FOLDER / "results.db").exists() else None)
        self.baseline = find_side(store, str(baseline))
        _refuse_unfit(self.baseline, store, prepared)
        planned = _planned_side(prepared.plan, _edited_files(self.baseline, root))
        self._labels = {
            item.info.label: info.label
            for item, info in zip(prepared.plan.items, planned.variants, strict=True)
        }
        self._watcher = Watcher(self.baseline, planned)
        self.obstacles = self._watcher.obstacles

    def open(self, progress: Listener | None = None, notify: Notify = lambda text: None) -> OpenRun:
        if self._watcher.can_stop_early and not uses_batches(self.prepared):
            return ShuffledRun(self.prepared, self, progress=progress, notify=notify)
        return OpenRun(self.prepared, progress=progress, notify=notify)

    def load(self) -> None:
        self.prepared.plan.load()

    def next_round(self) -> Round:
        return Round(self._labels, self._watcher.round_size() or MOST_ENTRIES)

    def take(self, row: Row) -> str | None:
        return self._watcher.take({self._labels[label]: entry for label, entry in row.items()})

    def conclude(self, results: Results) -> BaselineResults:
        """The gate's verdict on the run, once that has ended."""
        after = run_side(results.store, results.store.run(results.id))
        return BaselineResults(results, compare(self.baseline, after, self._watcher.looks()))

    def settled(self) -> BaselineResults | None:
        """The verdict, if it takes no run: the gate cannot pass, or there is nothing to resume."""
        if self.obstacles:
            return BaselineResults(None, None, self.obstacles)
        done = nothing_to_resume(self.prepared)
        return None if done is None else self.conclude(done)


def _refuse_unfit(baseline: Side, store: Store, prepared: Prepared) -> None:
    if baseline.run.state != "finished":
        raise ConfigError(
            f"{baseline.name.capitalize()} is partial, so it cannot be a baseline. Name a run that "
            'has finished; "llmeval runs" lists them.'
        )
    if resumed := prepared.start.reopens or prepared.start.source:
        run = baseline.run
        earlier = map(store.run, store.lineage(resumed))
        if any(is_same_run(run, each) for each in earlier):
            raise ConfigError(
                f"Resuming run {resumed} would compare the baseline's replies with themselves. "
                'Leave out "--resume", or name an earlier baseline.'
            )


def _edited_files(baseline: Side, root: Path) -> dict[str, str]:
    """What the baseline's metrics read and would now find different, as a run notes it.

    Only a run can show whether its code makes anew a file that has gone, or uses a new variable.
    """
    read = (files for v in baseline.variants for name, files in v.files.items() if name != SUBJECT)
    changed = (key for files in read for key in usercode.changed_reads(root, files))
    keys = {key for key in changed if not key.startswith(ENVIRONMENT)}
    gone = {key for key in keys if usercode.current_hash(root, key) == ABSENT}
    return {key: "edited" for key in keys if key.startswith(VARIABLE) or key not in gone}


def _planned_side(plan: Plan, edited_files: dict[str, str]) -> Side:
    """A plan as the store will hold it, without secrets, before any try."""
    infos = [msgspec.json.decode(stored(item.info), type=VariantInfo) for item in plan.items]
    infos = [replace(info, files={"metrics": edited_files}) for info in infos]
    case_sets = {info.label: item.cases for info, item in zip(infos, plan.items, strict=True)}

    def entries(info: VariantInfo) -> Iterator[Entry]:
        for _, _, body in case_sets[info.label].rows():
            yield Entry(msgspec.json.decode(redact(body), type=Case), [], [], "inconclusive")

    run = RunInfo(
        id=0,
        started="",
        finished="",
        state="finished",
        origin="run",
        source=None,
        overrides=[],
        notices=[],
    )
    return Side("this run", run, infos, entries)


def _run_against(
    baseline: int | str | PathLike[str],
    overrides: Sequence[str] = (),
    *,
    path: Folder = ".",
    resume: bool | int = False,
    listeners: Sequence[Listener] = (),
) -> BaselineRun:
    """Run a project against a baseline file or a stored run, as `llmeval run --baseline` does.

    It stops as soon as a regression is proven. The other arguments are those of `run`. In async
    code, await `run_against_async`.

    >>> import llmeval
    >>> accepted = llmeval.run(["prompts=math"])
    >>> llmeval.run_against(accepted.id, ["prompts=math"])
    <pass: No significant regression.>
    """
    name = "latest" if resume is True else resume or None
    prepared = prepare_run(overrides, path, resume=name)._replace(listeners=listeners)
    return BaselineRun(prepared, baseline)


run_against, run_against_async = task_forms(_run_against, BaselineResults)
