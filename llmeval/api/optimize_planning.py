"""Checks an optimization and divides its cases and calls, before any call is paid for."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from msgspec.structs import replace

from llmeval import usercode
from llmeval.api.execution import Prepared
from llmeval.api.planning import Plan
from llmeval.api.projects import Folder
from llmeval.config.environment import load_environment
from llmeval.core.errors import ConfigError, listed, plural, shown
from llmeval.core.variants import Variant
from llmeval.engine import Job
from llmeval.engine.budget import require_price
from llmeval.engine.estimate import Estimates, estimate
from llmeval.models import Model
from llmeval.optimize.ceilings import with_retries
from llmeval.optimize.example_pool import takes_examples
from llmeval.optimize.instructions import ROUND
from llmeval.optimize.splits import FEWEST, Split, split
from llmeval.store import Store
from llmeval.store.writer import RunStart

if TYPE_CHECKING:
    from llmeval.config.prompt_copy import PromptCopy

Search = Literal["both", "examples", "instructions"]

_MOST = {"train": 500, "val": 50, "untagged test": 200}
_DEFAULT_PASSES = 12  # over the validation cases, that a search gets without a ceiling of its own
_FEWEST_PASSES = 5  # or else it gets fewer validation cases


class OptimizePlan(NamedTuple):
    """A checked optimization. The one variant of `prepared` has only the search's cases."""

    prepared: Prepared
    original: Job
    split: Split
    copy: "PromptCopy"
    max_calls: int
    calls_per_case: float
    examples: bool
    rewriter: Model | None
    gated: set[int]
    """The positions of the cases that a gate covers by their tags."""

    @property
    def most_tries(self) -> int:
        """About how many tries the ceiling has room for."""
        return int(self.max_calls / self.calls_per_case) * self.original.rule.total

    def load(self) -> None:
        """Find every API key, and start local models."""
        if self.rewriter:
            self.rewriter.load()
        self.prepared.plan.load()

    def headline(self) -> str:
        """Such as `p: 160 train, 32 val and 80 test cases; at most 400 calls`."""
        train, val, test = map(len, self.split[:3])
        budget = self.prepared.plan.budget
        return (
            f"{self.original.variant.label}: {train:,} train, {val:,} val and "
            f"{plural(test, 'test case')}; at most {plural(self.max_calls, 'call')}"
        ) + ("" if budget is None else f" and ${budget:g}")


def prepare_optimization(
    overrides: Sequence[str],
    path: Folder,
    *,
    max_calls: int | None = None,
    rewriter: str | None = None,
    search: Search = "both",
) -> OptimizePlan:
    """Compose and check an optimization. It needs no API key yet."""
    from llmeval.config.overrides import without_secrets
    from llmeval.config.prompt_copy import PromptCopy

    if search not in get_args(Search):
        raise ConfigError(f"search is {shown(search)}. Choose both, examples or instructions.")
    if max_calls is not None and type(max_calls) is not int:
        raise ConfigError(f"max_calls is {shown(max_calls)}. Give a whole number.")
    root, texts = Path(path).resolve(), [overrides] if isinstance(overrides, str) else [*overrides]
    load_environment(root)
    written = _only_variant(root, texts)
    copy = PromptCopy(root, written, texts)
    variant, notes = _for_searching(written)
    plan = Plan([variant], root)
    [(job, _, cases)] = plan.items
    if not job.subject or job.subject.info.kind != "chat":
        place = job.variant.prompt.where + " code" if job.renderer.code else variant.place("model")
        raise ConfigError(
            f'{place} is an application or a recording, whose prompt "optimize" cannot change. '
            'Put the prompt in its file, and choose a model, as in "model=openai/gpt-6-luna".'
        )
    examples = search != "instructions" and takes_examples(job)
    model = _rewriter(job, rewriter, search, examples, notes)
    sides = split(job, cases)
    found = Estimates()
    estimate(job, sides.test, found)
    per_case = sum(e.calls[1] for e in (found.subject, found.users, found.judges)) / len(sides.test)
    sides, max_calls = _fitted(sides, per_case, max_calls)

    searched = {case.position for case in (*sides.train, *sides.val)}
    plan = plan.narrowed(lambda _, case: case.position in searched)
    start = RunStart(origin="optimize", overrides=[*map(without_secrets, texts)])
    prepared = _continuing(Prepared(plan, start, [*notes, *sides.notes]))
    gates = [gate for gate in written.settings.gates if gate.tags]
    gated = {case.position for gate in gates for case in cases if gate.covers(case)}
    return OptimizePlan(prepared, job, sides, copy, max_calls, per_case, examples, model, gated)


def _only_variant(root: Path, overrides: Sequence[str]) -> Variant:
    from llmeval.config.compose import Project
    from llmeval.config.sweep import load_variants

    variants = load_variants(Project(root), overrides)
    if len(variants) > 1:
        raise ConfigError(
            f'"optimize" improves one prompt for one model, but this is a sweep of '
            f"{listed([variant.label for variant in variants])}. Give each swept key one value, "
            f'as in "llmeval optimize {" ".join(variants[0].overrides)}".'
        )
    [variant] = variants
    if variant.settings.failed_in is not None:
        raise ConfigError(
            f"{variant.place('failed_in')} chooses cases for having failed, so any prompt would "
            'seem better on them. Leave it out: "optimize" finds the failures itself.'
        )
    if variant.settings.batch:
        raise ConfigError(
            f'{variant.place("batch")} does not work with "optimize", where each step waits for '
            'the one before. Add "batch=false".'
        )
    return variant


def _for_searching(variant: Variant) -> tuple[Variant, list[str]]:
    """For the same calls, more cases tell prompts apart better than more tries of each."""
    settings, notes = replace(variant.settings, early_stop=False, gates=[]), []
    if settings.n_tries > 1 and not variant.place("n_tries").startswith("command line"):
        notes.append('Each case gets one try. "n_tries=" on the command line changes that.')
        settings = replace(settings, n_tries=1)
    return replace(variant, settings=settings), notes


def _rewriter(
    job: Job, name: str | None, search: Search, examples: bool, notes: list[str]
) -> Model | None:
    """The model that rewrites instructions, if they are to be searched."""
    if search != "instructions" and not examples:
        problem = f"{job.variant.prompt.where} examples need a last user message without images"
        if search == "examples" or not (name or job.settings.judge_model):
            raise ConfigError(f'{problem}. Search instructions instead, with "--rewriter MODEL".')
        notes.append(f"{problem}, so none were searched.")
    if search == "examples":
        if name:
            raise ConfigError('"--search examples" uses no "--rewriter". Leave one of them out.')
        return None
    if not (name or job.settings.judge_model):
        fix = 'To rewrite the instructions, give "--rewriter MODEL" or set "judge_model".'
        if search == "instructions":
            raise ConfigError(fix)
        notes.append(f"Only examples are searched. {fix}")
        return None
    where = "--rewriter" if name else job.variant.place("judge_model")
    model = job.grader.judge_models.get({"model": name} if name else {}, None, where)
    if model.info.kind == "recorded":
        raise ConfigError(f'{where} is "recorded", which cannot write. Name a model.')
    if job.settings.budget is not None:
        require_price(model, where)
    return model


def _fitted(sides: Split, per_case: float, max_calls: int | None) -> tuple[Split, int]:
    """As many of each side's cases as the ceiling has room for, and the ceiling."""
    train, val, test = sides.train[: _MOST["train"]], sides.val[: _MOST["val"]], sides.test
    if not sides.test_is_tagged:
        half = math.inf if max_calls is None else max_calls // (4 * per_case)
        test = test[: int(max(FEWEST["test"], min(_MOST["untagged test"], half)))]
    for_test = with_retries(2 * len(test) * per_case)
    if max_calls is None:
        max_calls = for_test + math.ceil(_DEFAULT_PASSES * (len(val) + ROUND) * per_case)
    room = int((max_calls - for_test) / per_case)
    val = val[: max(FEWEST["val"], room // _FEWEST_PASSES)]
    if room < (fewest := 2 * len(val) + ROUND):
        raise ConfigError(
            f"--max-calls is {max_calls:,}, but testing two prompts on "
            f"{plural(len(test), 'test case')} takes up to {for_test:,} calls, and the smallest "
            f"search {math.ceil(fewest * per_case):,} more. Raise it, or take fewer cases with "
            '"sample=".'
        )
    return sides._replace(train=train, val=val, test=test), max_calls


def _continuing(fresh: Prepared) -> Prepared:
    """Goes on from the latest optimization of the same prompt and model, if that was cut short."""
    [item], root = fresh.plan.items, fresh.plan.root
    try:
        store = Store(root)
    except ConfigError:  # it has no runs yet
        return fresh
    with store:
        for run in reversed(store.runs()):
            before = store.variants(run.id) if run.origin == "optimize" else []
            if before and before[0].identity == item.info.identity:
                break
        else:
            return fresh
    if run.state == "finished":
        return fresh
    if run.state == "running":
        raise ConfigError(f"Run {run.id} is still optimizing this prompt. Wait for it, or stop it.")
    read = ((reader, files) for info in before for reader, files in info.files.items())
    stale = {reader for reader, files in read if usercode.changed_reads(root, files)}
    notice = f"This continues run {run.id}, whose replies are reused and whose calls count."
    start = replace(fresh.start, source=run.id)
    return Prepared(fresh.plan, start, [notice, *fresh.notices], stale_metrics=stale)
