"""Searches for a better prompt, tests it on cases that the search never saw, and writes it."""

from collections.abc import Sequence

from msgspec.structs import replace

from llmeval.analysis.causes import changed_prompt
from llmeval.api.optimize_planning import OptimizePlan, Search, prepare_optimization
from llmeval.api.projects import Folder
from llmeval.api.results import Results
from llmeval.api.search_run import SearchRun
from llmeval.api.tasks import task_forms
from llmeval.core.errors import ConfigError, Stopped, plural
from llmeval.core.secrets import redact
from llmeval.optimize.candidates import Graded, is_mostly_scored
from llmeval.optimize.example_pool import example_pool
from llmeval.optimize.examples import search_examples
from llmeval.optimize.gain import Optimization, tested
from llmeval.optimize.instructions import search_instructions


class OptimizeRun(SearchRun):
    """A whole optimization. Once it is complete, `found` has its result."""

    found: Optimization

    async def complete(self) -> Results:
        async with self:
            await self._with_grace(self._optimize())
            if self.found.outcome == "inconclusive":  # so that starting again continues it
                self.notices.stopped = True
        return self.results

    async def _optimize(self) -> None:
        try:
            if (found := await self._search()) is None:
                found = await self._test_leader()
        except Stopped as stopped:
            found = _no_answer(f"A model was {str(stopped).removeprefix('not asked, as it was ')}")
        self.found = replace(
            found,
            reason=redact(found.reason, message=True),
            calls=self.calls.made,
            max_calls=self.calls.limit,
            cost=self.cost(),
            candidates=self.validation(),
            notes=[redact(note, message=True) for note in self.notes],
            run=self._writer.run,
        )

    async def _search(self) -> Optimization | None:
        """Run both searches. Gives the result if that leaves nothing to test."""
        plan, job = self._plan, self._plan.original
        first = await self.grade(self.original.candidate, self.val)
        if not self.original.affordable:
            return _no_answer('The budget does not cover the final test. Raise "budget=".')
        if not is_mostly_scored(first):
            unscored = sum(not graded.is_scored for graded in first)
            cases = f"{unscored:,} of {plural(len(first), 'validation case')}"
            why = self._why_unscored(first)
            return _no_answer(f"The prompt could not be scored on {cases}. {why}")
        if all(graded.high == 1 for graded in first):
            reason = "The prompt fails no validation case. Add cases that it gets wrong."
            return Optimization(outcome="unchanged", reason=reason)

        seed = job.settings.sample_seed
        if plan.examples and (pool := await example_pool(self, job, self.client, plan.gated)):
            await search_examples(self, pool, 0.5 if plan.rewriter else 1, seed)
        elif plan.examples:
            self.note(
                "No examples were searched: that takes training cases of one turn, each with a "
                'reply as its "expected", or with a reply that passes.'
            )
        is_perfect = all(graded.low == 1 for graded in self.trial(self.leader()).on(self.val))
        if plan.rewriter and not is_perfect:
            await search_instructions(self, job.asked, seed)
        if dear := sum(not trial.affordable for trial in self.candidates):
            self.note(f"Dropped, as the budget would not cover a test: {plural(dear, 'prompt')}.")
        return self._without_leader() if self.leader() == self.original.candidate else None

    def _without_leader(self) -> Optimization:
        results = [list(trial.graded.values()) for trial in self.candidates if trial.affordable]
        if tried := sum(map(is_mostly_scored, results)):
            reason = f"Of {plural(tried, 'candidate')}, none won on the validation cases."
            return Optimization(outcome="unchanged", reason=reason)
        if results:
            return _no_answer(f"No candidate could be scored. {self._why_unscored(results[0])}")
        advice = "" if self.room() > len(self.val) else ' Raise "--max-calls" or "budget=".'
        return _no_answer(f"No candidate could be tried.{advice}")

    def _why_unscored(self, found: Sequence[Graded]) -> str:
        tries = [attempt for graded in found for attempt in graded.tries]
        if self.calls.refused:
            return 'There were too few calls left. Raise "--max-calls".'
        if error := next((attempt.error for attempt in tries if attempt.error), None):
            return f"The first error: {error}"
        if any(attempt.status == "ungraded" for attempt in tries):
            return 'No metric passes or fails a reply. Give one a "pass_at".'
        return 'There was too little money left. Raise "budget=".' if self.client.budget else ""

    async def _test_leader(self) -> Optimization:
        leader = self.trial(self.leader())
        before, after = await self.test(leader.candidate)
        broken = (new.case for old, new in zip(before, after, strict=True) if new.high < old.low)
        found = replace(
            tested(before, after),
            broken_under_gates=[redact(c.label) for c in broken if c.position in self._plan.gated],
            chosen=leader.info.label,
            examples=len(leader.candidate.examples),
            diff=[*map(redact, changed_prompt(self.original.info, leader.info))],
        )
        if found.unscored:
            why = self._why_unscored([*before, *after])
            found = replace(found, reason=f"{found.reason} {why}".strip())
        if found.outcome == "inconclusive" or (found.after or 0) <= (found.before or 0):
            return found
        prompt = leader.job.variant.prompt
        try:
            name, file = self._plan.copy.write(prompt, has_examples=bool(found.examples))
        except ConfigError as error:
            return replace(found, outcome="inconclusive", reason=str(error))
        return replace(found, prompt=name, file=file)


def _no_answer(reason: str) -> Optimization:
    return Optimization(outcome="inconclusive", reason=reason)


class _OptimizeTask:
    def __init__(self, plan: OptimizePlan) -> None:
        self._plan = plan

    def settled(self) -> None:
        """An optimization always makes a run."""

    def load(self) -> None:
        self._plan.load()

    def open(self) -> OptimizeRun:
        self._run = OptimizeRun(self._plan)
        return self._run

    def conclude(self, results: Results) -> Optimization:
        return self._run.found


def _optimize_prompt(
    overrides: Sequence[str] = (),
    *,
    path: Folder = ".",
    max_calls: int | None = None,
    rewriter: str | None = None,
    search: Search = "both",
) -> _OptimizeTask:
    """Search for a better prompt and write it beside the old one, as `llmeval optimize` does.

    `max_calls` and the setting `budget` cover every call. `rewriter` is the model that rewrites
    instructions, by default `judge_model`. Raises ConfigError, before any call, for anything wrong.

    >>> import asyncio, llmeval, pathlib
    >>> rows = "".join(f"{n},1,{n + 1}\\n" for n in range(30))
    >>> _ = pathlib.Path("sums.csv").write_text("a,b,expected\\n" + rows)
    >>> found = llmeval.optimize_prompt(["prompts=math", "dataset=sums.csv"], max_calls=100)
    >>> found.outcome, found.reason
    ('unchanged', 'The prompt fails no validation case. Add cases that it gets wrong.')
    >>> asyncio.run(llmeval.optimize_prompt_async(["prompts=math"]))
    Traceback (most recent call last):
    llmeval.core.errors.ConfigError: ... has too few cases to optimize on. ...
    """
    return _OptimizeTask(
        prepare_optimization(overrides, path, max_calls=max_calls, rewriter=rewriter, search=search)
    )


optimize_prompt, optimize_prompt_async = task_forms(_optimize_prompt, Optimization)
