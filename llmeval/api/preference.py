"""Has a judge choose between the replies of compared variants."""

import asyncio
import functools
from collections.abc import Iterator, Sequence

from llmeval.analysis.case_pairing import paired_entries
from llmeval.analysis.compare import Comparisons
from llmeval.analysis.comparison import Comparison
from llmeval.analysis.preference import JudgedCase, PreferenceSummary
from llmeval.api.blocking import wait_for
from llmeval.api.judge_runner import JudgeRunner
from llmeval.api.projects import judging_settings
from llmeval.core.types import Entry, Preference
from llmeval.engine import Client
from llmeval.engine.rate_limiter import MOST
from llmeval.judges import Image, PairJudge, images_in, require_vision, self_judging
from llmeval.reports.details import case_name
from llmeval.review.exchanges import exchanges
from llmeval.store import Store
from llmeval.store.ledger import StoredLedger

_MISSING = Preference(winner=None, reasoning="", error="a reply is missing", cost=0)


def judge_comparisons(
    store: Store, result: Comparisons, rubric: str | None, model: str | None
) -> tuple[list[PreferenceSummary], list[str]]:
    """A preference for each pair of variants, on each case's first reply, and any warnings.

    The verdicts are stored with the latest run, so that asking again costs nothing.
    """
    assert store.root
    settings = judging_settings(store.root, result.pairs[0].after.overrides if result.pairs else [])
    ledger = StoredLedger(store, _run_to_charge(store))
    runner = JudgeRunner(store.root, settings, ledger, "comparison")
    build = functools.partial(PairJudge, rubric, {"model": model}, where="compare --judge:")
    sides = [info for pair in result.pairs for info in (pair.before, pair.after)]
    subjects = {info.model for info in sides}

    async def judged() -> tuple[list[PreferenceSummary], list[str]]:
        async with runner.judge(build, cache=True) as (judge, client):
            if any(images_in(info.template) for info in sides):
                require_vision(judge.model, "compare --judge")
            name = judge.model.info.name
            found = [
                PreferenceSummary.of(name, await _judged_cases(judge, client, result, p))
                for p in result.pairs
            ]
        own = bool(subjects & {name, judge.model.settings.model})
        return found, [self_judging(name)] if own else []

    return wait_for(judged())


def _run_to_charge(store: Store) -> int:
    """The latest run. If all were imported, none counts as the latest, so it is the last one."""
    runs = store.runs()
    return runs[-1].id if runs and all(run.imported for run in runs) else store.run().id


def _images(old: Entry, new: Entry) -> list[Image]:
    """The images of both sides' prompts, in an order that does not tell which side had which."""
    first, second = sorted((images_in(old.messages), images_in(new.messages)), key=str)
    return first + [image for image in second if image not in first]


async def _judged_cases(
    judge: PairJudge, client: Client, result: Comparisons, pair: Comparison
) -> list[JudgedCase]:
    """The judge's preference for each case that the comparison's other figures count."""
    entries = paired_entries(result.before.entries(pair.before), result.after.entries(pair.after))
    both = ((a, b) for a, b in entries if a and b)
    shared = enumerate((a, b) for a, b in both if (a.case.skip or b.case.skip) != pair.gating)
    judged_cases: dict[int, JudgedCase] = {}

    async def work(cases: Iterator[tuple[int, Sequence[Entry]]]) -> None:
        for index, (old, new) in cases:
            a, b = (
                next((exchange for _, exchange in exchanges(*side)), None)
                for side in ((pair.before, old), (pair.after, new))
            )
            if a and b:
                # Where the prompts differ it sees both, with no sign of which reply had which.
                asked = "\n\nOr, put another way:\n\n".join(sorted({a.shown[0], b.shown[0]}))
                preference = await judge.prefer(client, asked, a.reply, b.reply, _images(old, new))
                judged_cases[index] = JudgedCase(case_name(new.case), a.reply, b.reply, preference)
            else:
                judged_cases[index] = JudgedCase(case_name(new.case), "", "", _MISSING)

    await asyncio.gather(*(work(shared) for _ in range(MOST)))
    return [judged_cases[index] for index in sorted(judged_cases)]
