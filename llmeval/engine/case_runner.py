"""One case under one variant: its tries bought, scored, and made into a verdict."""

import asyncio
import functools
from collections.abc import Sequence

from msgspec.structs import replace

from llmeval.core.errors import LlmevalError, ModelError, Stopped
from llmeval.core.events import Event, Kind, Listener, Progress
from llmeval.core.jsontext import digest
from llmeval.core.rules import status_of
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case, Message, Reply, Score, Try, total_usage
from llmeval.engine.client import Session
from llmeval.engine.context import RUN_CONTEXT
from llmeval.engine.job import Job
from llmeval.metrics import Sample
from llmeval.models import Request


class CaseRunner:
    """The engine asks for the `next_round` of tries, has each bought and scored, and repeats."""

    __slots__ = ("_case", "_job", "_next", "_session", "_tell", "_verbose", "open", "progress")

    def __init__(
        self,
        job: Job,
        info: VariantInfo,
        case: Case,
        session: Session,
        tell: Listener,
        verbose: bool,
    ) -> None:
        self._job, self._session, self._tell, self._verbose = job, session, tell, verbose
        self._case = bound = job.bound(case)
        self._next = 1
        self.open = 0
        messages = job.renderer.render(bound) if job.subject else []
        request, grading = job.request(bound, messages), job.grading(bound)
        self.progress = Progress(info, case, messages, request, grading, {})
        session.archive.recall(self.progress, cache=self._cached)
        tell(Event("entry_started", self.progress))

    @property
    def _cached(self) -> bool:
        subject = self._job.subject
        return self._job.settings.cache and subject is not None and not subject.info.reads_case

    @property
    def instant(self) -> bool:
        """Whether its tries are scored without any waiting."""
        return self._job.scorer(self._case).instant

    def next_round(self) -> list[Sequence[int]]:
        """The numbers of the tries to work on now, in groups that can share a request."""
        job, tries = self._job, self.progress.tries
        count = job.rule.total + 1 - self._next
        if self.progress.variant.early_stop:
            statuses = [attempt.status for attempt in tries.values()]
            count = min(count, job.rule.to_settle(statuses.count("pass"), statuses.count("fail")))
        numbers = range(self._next, self._next + count)
        self._next += count
        if count < 2 or not (job.subject and job.settings.group_tries) or self._case.turns:
            return [(number,) for number in numbers]
        missing, size = [n for n in numbers if n not in tries], job.subject.group
        groups: list[Sequence[int]] = [(number,) for number in numbers if number in tries]
        return groups + [missing[start : start + size] for start in range(0, len(missing), size)]

    async def buy(self, numbers: Sequence[int]) -> Sequence[int]:
        """Get replies for these tries, and return the numbers that a server left for later."""
        progress, subject = self.progress, self._job.subject
        if numbers[0] in progress.tries:
            self._tell(Event("response_generated", progress, numbers[0]))
            return ()
        if subject is None:
            return ()
        for number in numbers if self._verbose else ():
            self._tell(Event("generating_response", progress, number))
        request = Request(progress.messages, numbers[0], len(numbers), self._case)
        run_context = RUN_CONTEXT.get() if subject.info.reads_case else None
        if run_context:
            RUN_CONTEXT.set(run_context._replace(in_subject=True))
        try:
            if self._case.turns:
                replies = [await self._converse(request)]
            else:
                replies = await self._session.call(subject, request)
        except Stopped:
            return ()
        except ModelError as error:
            progress.tries |= {number: Try(number, error=str(error)) for number in numbers}
            return ()
        finally:
            if run_context:
                RUN_CONTEXT.set(run_context)
        for number, reply in zip(numbers, replies, strict=False):
            progress.tries[number] = Try(number, None, reply)
            self._tell(Event("response_generated", progress, number))
        return numbers[len(replies) :]

    async def _converse(self, request: Request) -> Reply:
        """Each early reply is kept as it comes, so that a resumed conversation goes on from it."""
        assert self._job.subject
        subject = self._job.subject
        earlier: list[Reply] = []
        for user in self._script():
            key = digest((self.progress.request, request.number, request.messages))
            reply = await self._session.once(key, subject, request, "subject", self._cached)
            if reply.error:
                raise ModelError(f"reply {len(earlier) + 1} of the conversation: {reply.error}")
            earlier.append(reply)
            request = replace(request, messages=request.messages + _exchange(reply, user))
        last, *_ = await self._session.call(subject, request)
        usage, cost = total_usage([*earlier, last])
        return replace(last, usage=usage, cost=cost, earlier=tuple(earlier))

    def _script(self) -> list[str]:
        """The user messages that follow the first request."""
        skipped = self._job.renderer.opens_with_turn(self._case)
        return [turn.user for turn in self._case.turns[skipped:]]

    async def score(self, number: int) -> None:
        """Give a try its scores and status. A try that was never made stays missing."""
        if (attempt := self.progress.tries.get(number)) is None:
            return
        reply = attempt.reply
        if reply is None or reply.error:
            attempt = replace(
                attempt, status="error", error=reply.error if reply else attempt.error
            )
        else:
            scores = await self._scores(attempt, reply)
            status, error = status_of(scores), None
            if status == "error":
                broken = min((s for s in scores if s.status == "error"), key=lambda s: s.skip)
                error = f"{broken.name}: {broken.reason}"
            attempt = Try(number, status, reply, tuple(scores), error, attempt.cached)
        self.progress.tries[number] = attempt
        self._tell(Event("try_completed", self.progress, number))

    async def _scores(self, attempt: Try, reply: Reply) -> list[Score]:
        known = {score.name: score for score in attempt.scores if score.status != "error"}
        watch = functools.partial(self._watch, attempt.number) if self._verbose else None
        scores: list[Score] = []
        for turn, scorer, case in self._job.checks(self._case):
            if not scorer.instant:
                await asyncio.sleep(0)  # lets the store commit the reply first
            messages, answer = self.progress.messages, reply
            if reply.earlier:
                messages, answer = self._as_of(turn, reply)
            sample = Sample(self.progress.variant.prompt, messages, answer.text, case, answer)
            scores += await scorer.score(sample, self._session, known, watch)
        return scores

    def _as_of(self, turn: int | None, reply: Reply) -> tuple[list[Message], Reply]:
        """The conversation up to a scripted turn, or to its end, and the reply at that point."""
        count = len(reply.earlier) - (0 if turn is None else len(self._case.turns) - 1 - turn)
        messages = list(self.progress.messages)
        for said, user in zip(reply.earlier[:count], self._script(), strict=False):
            messages += _exchange(said, user)
        return messages, (*reply.earlier, reply)[count]

    def _watch(self, number: int, metric: str, score: Score | None) -> None:
        kind: Kind = "evaluation_completed" if score else "running_evaluation"
        self._tell(Event(kind, self.progress, number, metric, score))

    async def finish(self) -> None:
        """Decide the case, once it has no further round."""
        progress, rule = self.progress, self._job.python_rule
        tries = progress.tries.values()
        progress.verdict = progress.variant.verdict_so_far(tries)
        if rule:
            try:
                total, skipped = self._job.rule.total, self._case.skip
                progress.verdict = await rule.verdict(tries, total, skipped=skipped)
            except LlmevalError as error:
                self._session.notice(f"The rule {progress.variant.rule_name} failed: {error}.")
        self._tell(Event("entry_completed", progress))


def _exchange(reply: Reply, user: str) -> list[Message]:
    return [{"role": "assistant", "content": reply.text}, {"role": "user", "content": user}]
