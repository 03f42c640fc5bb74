"""One case under one variant: its tries made, scored, and turned into a verdict."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from llmeval.core.errors import WAITING, Deferred, LlmevalError, ModelError, Stopped, plural
from llmeval.core.events import Event, Kind, Listener, Progress
from llmeval.core.rules import status_of
from llmeval.core.runs import RULE, SUBJECT, VariantInfo
from llmeval.core.transcript import moments, with_opening_asked
from llmeval.core.types import STEP_LIMIT, Case, Message, Reply, Score, Slot, Try
from llmeval.engine import context
from llmeval.engine.client import Client, PatientClient
from llmeval.engine.job import Job
from llmeval.engine.subject import TrySubject
from llmeval.judges import images_in
from llmeval.metrics.samples import sample_at
from llmeval.models import ModelClient
from llmeval.usercode import FileChange


class Stored(NamedTuple):
    """The tries that an entry starts from."""

    tries: Sequence[Try]
    messages: list[Message] | None = None
    """What was sent for them, where no subject renders the prompt anew."""
    was_waiting: bool = False
    """They are this run's own, from before it waited for a batch job. Listeners know of them."""


class Services(NamedTuple):
    """What all the entries of a run share."""

    client: Client
    find_stored: Callable[[Job, Progress], Stored]
    note_files: Callable[[int, str, Sequence[FileChange]], None]
    """Hears a variant's id, the name of a reader in it, and that reader's log of data files."""
    listener: Listener
    verbose: bool
    """Whether the listener hears of each request and each metric too."""
    put_aside: Callable[[Progress], None]
    """Keeps an entry that waits for a batch job."""


class CaseRunner:
    """Works on one entry.

    The scheduler asks for its `next_round` of tries, has each made and scored, and repeats.
    """

    __slots__ = (
        "_case",
        "_counts",
        "_job",
        "_next",
        "_services",
        "_solver",
        "_waits",
        "_was_waiting",
        "open",
        "progress",
    )

    def __init__(self, job: Job, info: VariantInfo, case: Case, services: Services) -> None:
        self._job, self._services = job, services
        self._case = bound = job.bound(case)
        self._solver = job.solver(bound)
        self._next = 1
        self._counts = {"pass": 0, "fail": 0, "error": 0, "ungraded": 0}
        self.open = 0
        """How many groups of the current round are still at work."""
        messages = job.renderer.render(bound) if job.subject else []
        request = job.request_key(bound, messages, self._solver)
        self.progress = entry = Progress(info, case, messages, request, job.grader.key(bound), {})
        stored = services.find_stored(job, entry)
        for attempt in stored.tries:
            entry.tries[attempt.number] = attempt
        if stored.messages is not None:
            entry.messages = stored.messages
        self._waits, self._was_waiting = False, stored.was_waiting
        if not stored.was_waiting:
            services.listener(Event("entry_started", entry))

    @property
    def instant(self) -> bool:
        """Whether its tries are scored without any waiting."""
        return self._job.grader.scorer(self._case).instant

    def next_round(self) -> list[Sequence[int]]:
        """The numbers of the tries to work on now, in groups that can share a request."""
        if self._waits:
            return []
        job, tries = self._job, self.progress.tries
        count = job.rule.total + 1 - self._next
        if self.progress.variant.early_stop:
            count = min(count, job.rule.to_settle(self._counts["pass"], self._counts["fail"]))
        numbers = range(self._next, self._next + count)
        self._next += count
        if count < 2 or not (job.subject and job.settings.group_tries and self._solver.groups):
            return [(number,) for number in numbers]
        missing, size = [n for n in numbers if n not in tries], job.subject.group
        groups: list[Sequence[int]] = [(number,) for number in numbers if number in tries]
        return groups + [missing[start : start + size] for start in range(0, len(missing), size)]

    async def generate(self, numbers: Sequence[int]) -> Sequence[int]:
        """Get replies for these tries, and return the numbers that a server left for later."""
        progress, job, tell = self.progress, self._job, self._services.listener
        if numbers[0] in progress.tries:
            if not self._was_waiting:
                tell(Event("response_generated", progress, numbers[0]))
            return ()
        if job.subject is None:
            return ()
        for number in numbers if self._services.verbose else ():
            tell(Event("generating_response", progress, number))
        client, first, count = self._services.client, numbers[0], len(numbers)
        subject = TrySubject(client, job, progress, self._case, first, count, self._note_tool_files)
        try:
            replies = await self._solver.solve(subject, progress.messages)
        except Stopped as stopped:
            self._waits |= isinstance(stopped, Deferred)
            return ()
        except ModelError as error:
            progress.tries |= {number: Try(number, error=str(error)) for number in numbers}
            return ()
        if job.subject.files:
            self._services.note_files(progress.variant.id, SUBJECT, job.subject.files)
        for number, reply in zip(numbers, replies, strict=False):
            kept = replace(reply, message=None) if reply.message else reply
            progress.tries[number] = Try(number, None, kept, cached=subject.cached)
            tell(Event("response_generated", progress, number))
        return numbers[len(replies) :]

    def _note_tool_files(self) -> None:
        for files in filter(None, self._job.tools.files if self._job.tools else ()):
            self._services.note_files(self.progress.variant.id, SUBJECT, files)

    async def score(self, number: int) -> None:
        """Give a try its scores and status. A try that was never made stays missing."""
        if (attempt := self.progress.tries.get(number)) is None:
            return
        if self._was_waiting and attempt.status:
            self._counts[attempt.status] += 1
            return
        reply = attempt.reply
        if reply is None or reply.error:
            error = reply.error if reply else attempt.error
            attempt = replace(attempt, status="error", error=error)
        else:
            client = self._services.client
            patient = PatientClient(client) if client.sender.batches else None
            scores = await self._scores(attempt, reply, patient or client)
            if patient and patient.was_deferred:
                self._wait_with(attempt, scores)
                return
            status, error = status_of(scores), None
            if status == "error":
                if self._services.client.sender.endpoints.stopped:
                    return  # its judge was never asked, so it is unfinished and no error
                broken = min((s for s in scores if s.status == "error"), key=lambda s: s.skip)
                error = f"{broken.name}: {broken.reason}"
            attempt = Try(number, status, reply, tuple(scores), error, attempt.cached)
        self._counts[attempt.status or "error"] += 1
        self.progress.tries[number] = attempt
        self._services.listener(Event("try_completed", self.progress, number))

    def _wait_with(self, attempt: Try, scores: list[Score]) -> None:
        """Keep the scores that rest on no judge. A panel's may lack a vote that is to come."""
        final = {
            name
            for _, scorer, _ in self._job.checks(self._case)
            for name, metric in scorer.metrics.items()
            if not metric.models
        }
        kept = tuple(score for score in scores if score.name in final)
        self.progress.tries[attempt.number] = replace(attempt, scores=kept)
        self._waits = True

    async def _scores(self, attempt: Try, reply: Reply, client: ModelClient) -> list[Score]:
        if reply.step_limit:  # there is no answer to grade
            reason = f"still calling tools after {plural(reply.step_limit, 'model call')}"
            return [Score(STEP_LIMIT, "fail", False, reason, normalized=0)]
        entry, services = self.progress, self._services
        known = {score.name: score for score in attempt.scores if score.status != "error"}
        watch = functools.partial(self._watch, attempt.number) if services.verbose else None
        messages, reply = with_opening_asked(entry.messages, reply)
        replies = moments(messages, reply)
        scores: list[Score] = []
        for turn, scorer, case in self._job.checks(self._case):
            sample = sample_at(entry.variant.prompt, replies, reply, case, turn, self._job.inputs)
            if scorer.instant:
                scores += await scorer.score(sample, client, known, watch)
                continue
            await asyncio.sleep(0)  # lets the store commit the reply first
            with self._scoring(attempt.number):
                scores += await scorer.score(sample, client, known, watch)
            for name, metric in scorer.metrics.items():
                for files in filter(None, [metric.files, *(m.files for m in metric.models)]):
                    services.note_files(entry.variant.id, name, files)
        return scores

    def _scoring(self, number: int) -> contextlib.AbstractContextManager[None]:
        """Ties the calls that metrics make to their try."""
        outer, entry = context.RUN_CONTEXT.get(), self.progress
        assert outer
        slot = Slot(entry.variant.id, entry.case.position, number)
        return context.user_code(outer._replace(slot=slot, images=images_in(entry.messages)))

    def _watch(self, number: int, metric: str, score: Score | None) -> None:
        if score and score.status == "error" and WAITING in score.reason:
            return
        kind: Kind = "evaluation_completed" if score else "running_evaluation"
        self._services.listener(Event(kind, self.progress, number, metric, score))

    async def finish(self) -> None:
        """Decide the case, once it has no further round."""
        if self._waits:
            self._services.put_aside(self.progress)
            return
        progress, rule = self.progress, self._job.python_rule
        tries = progress.tries.values()
        progress.verdict = progress.variant.verdict_so_far(tries)
        if rule:
            try:
                total, skipped = self._job.rule.total, self._case.skip
                progress.verdict = await rule.verdict(tries, total, skipped=skipped)
            except LlmevalError as error:
                name = progress.variant.rule_name
                self._services.client.notices.warn(f"The rule {name} failed: {error}.")
            self._services.note_files(progress.variant.id, RULE, rule.files)
        self._services.listener(Event("entry_completed", progress))
