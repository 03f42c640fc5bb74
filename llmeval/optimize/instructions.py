"""Searches rewritten instructions with the `gepa` package, which chooses what to try next.

gepa is synchronous, so it runs in a thread and hands each piece of work to the run's loop. It
overruns a limit of its own and does not guard placeholders, so both are done here.
"""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from llmeval.core.errors import plural
from llmeval.core.types import Case
from llmeval.optimize import rewriting
from llmeval.optimize.candidates import Candidate, Graded, Trials

T = TypeVar("T")

BATCH = 3  # training cases that the rewriter sees at a time
ROUND = 2 * BATCH + 1  # one batch under two candidates, and the rewriter's call
PATIENCE = 10  # rewrites in a row that give no new leader
_MOST_ROUNDS = 300  # a round on cases that are all graded already costs nothing


async def search_instructions(trials: Trials, asked: set[str], seed: int) -> None:
    """Rewrite the leader's instructions, keeping its examples. `asked` are its variables."""
    adapter = _Adapter(trials, asked, thread := _Thread())
    shown = {example.case.position for example in adapter.start.examples}
    train = [case for case in trials.train if case.position not in shown]
    if not train:
        trials.note("The instructions were not rewritten, as every training case is an example.")
        return
    if trials.room() < ROUND + len(trials.val):
        trials.note("The instructions were not rewritten, as the ceilings left no room for it.")
        return

    def optimize() -> None:
        from gepa.api import optimize

        optimize(
            seed_candidate=rewriting.parts(adapter.start.instructions),
            trainset=train,
            valset=trials.val,
            adapter=adapter,  # type: ignore[arg-type]
            reflection_minibatch_size=min(BATCH, len(train)),
            stop_callbacks=adapter.is_done,
            seed=seed,
            logger=_Silent(),  # its default prints
            use_wandb=False,
            use_mlflow=False,
            track_best_outputs=False,
        )

    await thread.serve(optimize)
    if adapter.refused:
        trials.note(
            f"Discarded, as each lost or added a placeholder or was no valid message: "
            f"{plural(adapter.refused, 'rewrite')}."
        )


class _Silent:
    def log(self, message: str) -> None:
        pass


class _Ended(BaseException):
    """Ends gepa's thread. gepa would catch an Exception and ask again."""


class _Thread:
    """Runs a function in a thread, and does on this loop the work that it hands over."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._work = asyncio.Queue[Callable[[], Awaitable[Any]] | BaseException]()
        self._results = queue.SimpleQueue[Any]()

    async def serve(self, function: Callable[[], None]) -> None:
        """Return when the function does. If this is cancelled, the function ends too."""

        def run() -> None:
            ending: BaseException = _Ended()
            try:
                function()
            except BaseException as error:
                ending = error
            self._hand_over(ending)

        threading.Thread(target=run, daemon=True, name="gepa").start()
        try:
            while not isinstance(work := await self._work.get(), BaseException):
                self._results.put(await work())
        finally:
            self._results.put(_Ended())
        if not isinstance(work, _Ended):
            raise work

    def wait_for(self, work: Callable[[], Awaitable[T]]) -> T:
        """From the thread: the result of some work on the loop."""
        self._hand_over(work)
        result: T = self._results.get()
        if isinstance(result, _Ended):
            raise result
        return result

    def _hand_over(self, work: Callable[[], Awaitable[Any]] | BaseException) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._work.put_nowait, work)


class _Adapter:
    """What gepa calls. To gepa, a candidate is the texts of `rewriting.parts`."""

    def __init__(self, trials: Trials, asked: set[str], thread: _Thread) -> None:
        self._trials, self._asked, self._thread = trials, asked, thread
        self.start = self._leader = trials.leader()
        self.refused = self._fruitless = self._rounds = 0

    def _candidate(self, texts: Mapping[str, str]) -> Candidate:
        return Candidate(rewriting.with_parts(self.start.instructions, texts), self.start.examples)

    def evaluate(
        self, batch: list[Case], candidate: dict[str, str], capture_traces: bool = False
    ) -> Any:
        from gepa.core.adapter import EvaluationBatch

        found = self._thread.wait_for(lambda: self._trials.grade(self._candidate(candidate), batch))
        return EvaluationBatch(found, [graded.low for graded in found], trajectories=found)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: Any, components_to_update: list[str]
    ) -> dict[str, list[dict[str, Any]]]:
        found: list[Graded] = eval_batch.trajectories
        has_failure = any(graded.high < 1 for graded in found)  # errors say nothing of a prompt
        told = [rewriting.feedback(graded, self._asked) for graded in found if has_failure]
        return {part: [*filter(None, told)] for part in components_to_update}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        [part] = components_to_update
        if not (cases := reflective_dataset[part]):
            return {}
        found = self._thread.wait_for(lambda: self._rewritten(candidate, part, cases))
        if found is None:
            raise _Ended
        return found

    async def _rewritten(
        self, texts: dict[str, str], part: str, cases: Sequence[Mapping[str, Any]]
    ) -> dict[str, str] | None:
        """The part's new text, or nothing if that is not valid; None if there was no reply."""
        prompt = self.start.instructions
        reply = await self._trials.ask_rewriter(rewriting.question(prompt, texts, part, cases))
        if reply is None:
            return None
        self._fruitless += 1
        text = rewriting.proposed(reply, texts[part], braces=prompt.braces)
        if text and self._trials.accepts(self._candidate(texts | {part: text})):
            return {part: text}
        self.refused += 1
        return {}

    def is_done(self, gepa_state: object) -> bool:
        return self._thread.wait_for(self._is_done)

    async def _is_done(self) -> bool:
        trials = self._trials
        self._rounds += 1
        if (leader := trials.leader()) != self._leader:
            self._leader, self._fruitless = leader, 0
        return (
            self._fruitless >= PATIENCE
            or self._rounds > _MOST_ROUNDS
            or trials.room() < ROUND + len(trials.val)
            or all(graded.low == 1 for graded in await trials.grade(leader, trials.val))
        )
