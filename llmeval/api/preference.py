"""Has a judge choose between the replies of compared variants."""

import asyncio
from collections.abc import Iterator, Sequence

from llmeval.api.blocking import wait_for
from llmeval.api.projects import judging_settings
from llmeval.core.errors import ConfigError
from llmeval.core.types import Entry, Preference, Reply, posed
from llmeval.engine import Budget, Session
from llmeval.engine.budget import require_price
from llmeval.engine.gate import MOST
from llmeval.judges import JudgeModels, PairJudge
from llmeval.models import Models
from llmeval.reports.compare import Comparison, Comparisons
from llmeval.reports.details import case_name, reply_text
from llmeval.reports.pairing import paired_entries
from llmeval.reports.preference import Bout, Contest
from llmeval.store import Calls, Store


def judge_comparisons(
    store: Store, result: Comparisons, rubric: str | None, model: str | None
) -> tuple[list[Contest], list[str]]:
    """A contest for each pair of variants, on each case's first reply, and any warnings.

    The verdicts are stored with the latest run, so that asking again costs nothing.
    """
    if store.root is None:
        raise ConfigError('"--judge" needs a project, to store the verdicts in.')
    overrides = result.pairs[0].after.overrides if result.pairs else []
    settings = judging_settings(store.root, overrides)
    models = Models(store.root)
    judge = PairJudge(rubric, {"model": model}, JudgeModels(models, settings), "compare --judge:")
    judge.model.load()
    name, notices = judge.model.traits.name, list[str]()
    subjects = {info.model for pair in result.pairs for info in (pair.before, pair.after)}
    if subjects & {name, judge.model.settings.model}:
        notices.append(f"{name} judges its own replies, which models tend to favour.")
    budget = None
    if settings.budget is not None:
        require_price(judge.model, "compare --judge")
        budget = Budget(settings.budget)
    calls = Calls(store, store.run().id, "comparison")
    session = Session(calls, lambda notice: None, budget=budget, cache=True)

    async def contests() -> list[Contest]:
        try:
            return [Contest.of(name, await _bouts(judge, session, result, p)) for p in result.pairs]
        finally:
            await session.close()
            await models.close()

    return wait_for(contests()), notices


async def _bouts(
    judge: PairJudge, session: Session, result: Comparisons, pair: Comparison
) -> list[Bout]:
    entries = paired_entries(result.before.entries(pair.before), result.after.entries(pair.after))
    shared = enumerate((old, new) for old, new in entries if old and new)
    bouts: dict[int, Bout] = {}

    async def work(cases: Iterator[tuple[int, Sequence[Entry]]]) -> None:
        for index, (old, new) in cases:
            first, second = _first_reply(old), _first_reply(new)
            a, b = (reply_text(reply) if reply else "" for reply in (first, second))
            if first and second:
                preference = await judge.prefer(session, _question(old, new), a, b)
            else:
                preference = Preference(
                    winner=None, reasoning="", error="a reply is missing", cost=0
                )
            bouts[index] = Bout(case_name(new.case), a, b, preference)

    await asyncio.gather(*(work(shared) for _ in range(MOST)))
    return [bouts[index] for index in sorted(bouts)]


def _first_reply(entry: Entry) -> Reply | None:
    return next((t.reply for t in entry.tries if t.reply and not t.reply.error), None)


def _question(old: Entry, new: Entry) -> str:
    """Where the prompts differ, the judge sees both, with no sign of which reply had which."""
    texts = sorted({posed(entry.messages, entry.case) for entry in (old, new)})
    return "\n\nOr, put another way:\n\n".join(texts)
