"""An open run: it evaluates some variants on some cases, round after round, into a store."""

import asyncio
import contextlib
import functools
import inspect
from collections.abc import Callable, Collection, Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, Self, TypeVar

from msgspec.structs import replace

from llmeval import usercode
from llmeval.api import git
from llmeval.api.blocking import GRACE, wait_for
from llmeval.api.planning import Plan
from llmeval.api.results import Results
from llmeval.api.waiting_jobs import job_notices, runs_to_adopt
from llmeval.core.errors import ConfigError, Notify, StoreError
from llmeval.core.events import Event, Listener, Progress, broadcast
from llmeval.core.garbage import collected_less_often
from llmeval.core.runs import RunState
from llmeval.core.transcript import moments
from llmeval.core.types import Reply
from llmeval.engine import Budget, Client, Job, Scheduler, Work
from llmeval.engine.case_runner import Services, Stored
from llmeval.engine.notices import Notices
from llmeval.models.replies import why_not_whole
from llmeval.store import Store
from llmeval.store.batches import StoredBatches
from llmeval.store.reuse import EarlierTries
from llmeval.store.writer import RunStart, RunWriter

if TYPE_CHECKING:
    from llmeval.api.batching import Passes

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])


class Prepared(NamedTuple):
    """A checked plan, and how its run is to be stored."""

    plan: Plan
    start: RunStart
    notices: Sequence[str] = ()
    replay: Callable[[Progress], Stored] | None = None
    """Gives the replies that a rescore grades."""
    stale_metrics: Collection[str] = ()
    """Those whose stored scores no longer hold, as a file that they read has changed."""
    listeners: Sequence[Listener] = ()
    """The user's own, which hear of every event."""
    stored: bool = True
    """Whether the run goes into the project's store, and not into a temporary one."""
    wait: bool = True
    """Whether it waits for its batch jobs, or leaves them for a resumption."""

    def named(self, name: str | None) -> "Prepared":
        """The same with a name for the run. Without one, it keeps any that it has."""
        if name is None:
            return self
        if not (name := " ".join(name.split())) or not name.isprintable():
            raise ConfigError('A run\'s name must be visible text, as in --name "new prompt".')
        return self._replace(start=replace(self.start, name=name))


class OpenRun:
    """A run that has begun. Use it with `async with`, whose end closes the run and its models.

    Creating one loads the plan's models, which can take long. `progress` hears the events that the
    store does, and `notify` each notice.
    """

    def __init__(
        self,
        prepared: Prepared,
        *,
        progress: Listener | None = None,
        notify: Notify = lambda text: None,
    ) -> None:
        self._prepared, self._notify = prepared, notify
        plan, start = prepared.plan, prepared.start
        plan.load()
        self.store = Store(plan.root if prepared.stored else None, create=True)
        adopted = runs_to_adopt(self.store, plan, start)
        self._writer = writer = RunWriter(
            self.store, start, [(w.info, w.cases) for w in plan.items]
        )
        self.work = [
            Work(item.job, info, item.cases)
            for item, info in zip(plan.items, writer.variants, strict=True)
        ]
        """Each variant with all of its cases."""
        self._earlier = EarlierTries(self.store, writer.run, reopened=start.reopens is not None)
        self.notices = Notices(self._notice)
        for text in (*plan.warnings, *prepared.notices):
            self.notices.warn(text)
        rescoring = prepared.replay is not None
        batches = StoredBatches(self.store, writer.run, adopted)
        batches.remove_unsent()
        budget = None
        if plan.budget is not None and (rescoring or adopted):
            budget = Budget(plan.budget, batches.spent())
        elif plan.budget is not None:
            budget = self._rest_of(plan.budget)
        # A rescore never pays again for a verdict on the same reply by the same judge.
        cache = plan.cache or rescoring
        self.client = Client(writer.ledger, self.notices, budget=budget, cache=cache)
        guarded = [self._guarded(listener) for listener in prepared.listeners]
        tell = broadcast([writer, *filter(None, [progress]), *guarded])
        self._passes = self._batch_passes(batches)
        put_aside = self._passes.put_aside if self._passes else lambda entry: None
        self._scheduler = Scheduler(
            Services(
                self.client, self._find_stored, writer.note_files, tell, bool(guarded), put_aside
            )
        )

    def _batch_passes(self, batches: StoredBatches) -> "Passes | None":
        """Even without `batch`, a run collects the jobs of those that it goes on from."""
        plan = self._prepared.plan
        for text in job_notices(self.store, batches):
            self.notices.warn(text)
        if not (plan.batch or batches.models()):
            return None
        from llmeval.api.batching import Passes

        return Passes(plan, batches, self._writer.ledger, self.client, wait=self._prepared.wait)

    @property
    def waiting_for(self) -> str:
        """The batch jobs that it is waiting for, in a sentence; empty if there are none."""
        return self._passes.description if self._passes else ""

    def _rest_of(self, limit: float) -> Budget:
        """A budget that knows what this run, and those that it continues, have spent."""
        ledger = self._writer.ledger
        by_model = ledger.dearest()
        dearest = {
            job.subject.info.name: by_model[info.model]
            for job, info, _ in self.work
            if job.subject and info.model in by_model
        }
        return Budget(limit, ledger.spent(), dearest)

    @property
    def results(self) -> Results:
        """What has been stored so far."""
        return Results(self.store, self._writer.run)

    async def evaluate(self, work: Iterable[Work]) -> None:
        """Make and score the tries of some items of `work`, each with all or some of its cases.

        If it is cancelled, replies in flight get a few seconds to arrive, as they are paid for.
        Cancelling it again ends that wait.
        """
        if self._passes:
            await self._with_grace(self._passes.run(self._scheduler, list(work)))
        else:
            await self._with_grace(self._scheduler.run(work))

    async def _with_grace(self, working: Coroutine[Any, Any, None]) -> None:
        if self._prepared.start.origin == "race":
            usercode.ADVICE.set('Then go on with "llmeval race --resume".')
        elif self._prepared.start.origin != "run":
            usercode.ADVICE.set("Then start again.")
        task = asyncio.create_task(working)
        try:
            with collected_less_often():
                await asyncio.shield(task)
        except asyncio.CancelledError:
            grace = 0 if self.client.sender.endpoints.stopped else GRACE  # they have had theirs
            self.client.sender.endpoints.stop_all("the run was interrupted.")
            self._notify(f"Waiting up to {GRACE} s for replies in flight. Ctrl-C ends at once.")
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self.client.sender.idle(), grace)
            finally:
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)
            raise

    def stop(self, cause: str) -> None:
        """Send no further request. `evaluate` returns once those in flight have been scored."""
        self.notices.stop(f"Stopped: {cause}")
        self.client.sender.endpoints.stop_all(cause)

    async def complete(self) -> Results:
        """Evaluate everything, and close the run."""
        async with self:
            await self.evaluate(self.work)
        return self.results

    async def __aenter__(self) -> Self:
        self._asking_git = asyncio.create_task(self._note_revision())
        return self

    async def _note_revision(self) -> None:
        """Git is asked beside the first calls, so that a large repository delays none of them."""
        prepared, root = self._prepared, self._prepared.plan.root
        if not prepared.stored or prepared.replay or not git.in_repository(root):
            return
        if revision := await asyncio.to_thread(git.revision, root):
            with contextlib.suppress(StoreError):  # the writer reports a full disk by itself
                self._writer.note_revision(revision)

    async def __aexit__(self, kind: object, *_: object) -> None:
        state: RunState = "stopped" if self.notices.stopped else "finished"
        try:
            await self.client.close()
            if kind:
                self._asking_git.cancel()
            else:
                await self._asking_git
            if self._passes and not kind:
                self._passes.close(is_complete=state == "finished")
            self._writer.finish("interrupted" if kind else state)
        finally:
            await self._prepared.plan.models.close()

    def _notice(self, text: str) -> None:
        self._writer.notice(text)
        self._notify(text)

    def _find_stored(self, job: Job, entry: Progress) -> Stored:
        if self._passes and (waited := self._passes.take_up(entry)):
            return waited
        if self._prepared.replay:
            return self._prepared.replay(entry)
        assert job.subject
        own_limit = bool(job.settings.token_limit) or job.subject.info.kind != "chat"
        usable = functools.partial(_is_whole, own_limit=own_limit)
        stale = self._prepared.stale_metrics
        return Stored(self._earlier.find(entry, usable, cache=job.cached, stale=stale))

    def _guarded(self, listener: Listener) -> Listener:
        """A listener's fault must not cost the replies in flight."""

        def tell(event: Event) -> None:
            try:
                listener(event)
            except Exception as error:
                self.notices.warn(f"A listener raised {usercode.explain(error)}.")

        return tell


def uses_batches(prepared: Prepared) -> bool:
    """Whether a run will submit batch jobs, or has some to collect."""
    earlier = prepared.start.reopens or prepared.start.source
    if prepared.plan.batch or not earlier:
        return prepared.plan.batch
    with Store(prepared.plan.root) as store:
        return bool(StoredBatches(store, earlier).models())


def _is_whole(reply: Reply, *, own_limit: bool) -> bool:
    return not reply.error and stored_problem(reply, own_limit=own_limit) is None


def stored_problem(reply: Reply, *, own_limit: bool) -> str | None:
    """Why a stored reply cannot be graded. The release that stored it may have been less strict."""
    problems = (why_not_whole(moment.reply, own_limit=own_limit) for moment in moments([], reply))
    return next(filter(None, problems), None)


def run_to_end(run: OpenRun) -> Results:
    """Complete a run from plain code. After Ctrl-C, the KeyboardInterrupt has its `results`."""
    try:
        return wait_for(run.complete())
    except KeyboardInterrupt as interrupt:
        interrupt.results = run.results  # type: ignore[attr-defined]
        raise


def sync_form(prepare: Callable[P, Prepared]) -> Callable[P, Results]:
    """A public function that prepares a run and completes it."""

    @functools.wraps(prepare)
    def call(*args: P.args, **kwargs: P.kwargs) -> Results:
        return run_to_end(OpenRun(prepare(*args, **kwargs)))

    return named_form(call, "", Results)


def async_form(prepare: Callable[P, Prepared]) -> Callable[P, Coroutine[Any, Any, Results]]:
    """The same for async code. The slow preparation happens in a thread."""

    @functools.wraps(prepare)
    async def call(*args: P.args, **kwargs: P.kwargs) -> Results:
        prepared = await asyncio.to_thread(prepare, *args, **kwargs)
        await asyncio.to_thread(prepared.plan.load)
        return await OpenRun(prepared).complete()

    return named_form(call, "_async", Results)


def named_form(function: F, ending: str, returns: type) -> F:
    """Give a form of `_name` the name and the signature that `help` should show."""
    function.__name__ = function.__qualname__ = function.__name__.removeprefix("_") + ending
    signature = inspect.signature(function).replace(return_annotation=returns)
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
