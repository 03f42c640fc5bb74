"""The one engine run behind a session's items, in a thread beside pytest's own."""

import asyncio
import contextlib
import functools
import threading
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from llmeval.api.blocking import GRACE, wait_for
from llmeval.api.projects import Prepared, prepare_run
from llmeval.api.results import Results
from llmeval.core.errors import ConfigError, LlmevalError, plural
from llmeval.core.events import Event
from llmeval.core.secrets import redact
from llmeval.engine import RUN_CONTEXT, Session
from llmeval.pytest_plugin.results import PASSED, UNFINISHED, ItemResult, Key, Standing
from llmeval.reports.blocks import Banner, Note
from llmeval.reports.outline import verdict_blocks
from llmeval.reports.wording import inert, visible


class Run:
    """Stops by itself after `maxfail` failures, without waiting for pytest to reach them.

    Its public methods may be called from any thread.
    """

    def __init__(self, root: Path, overrides: Sequence[str], maxfail: int | None) -> None:
        self._root, self._overrides, self._maxfail = root, overrides, maxfail
        self.error = self.cut_short = False
        self.conclusion: list[str] = []
        self._chosen: dict[Key, bool] = {}
        self._outcomes: dict[Key, ItemResult] = {}
        self._standings: dict[str, Standing] = {}
        self._failures = 0
        self._complaints: list[str] = []
        self._changed = threading.Condition()
        self._ended = False
        self._thread = threading.Thread(target=self._drive, daemon=True, name="llmeval-pytest")
        self._task: asyncio.Task[None] | None = None
        self._session: Session | None = None

    @functools.cached_property
    def prepared(self) -> Prepared:
        """The whole project, checked without API keys. `start` narrows it."""
        return prepare_run(self._overrides, self._root, keyed=False)

    def start(self, chosen: dict[Key, bool]) -> None:
        """Run these cases; those marked True count towards `maxfail`. Only the first call does."""
        with self._changed:
            if not self._chosen:
                self._chosen = chosen
                self._thread.start()

    def outcome(self, key: Key | None) -> ItemResult:
        """Wait for a case, or with None for the run's end.

        A fault of the run that no case shows is told once, as an inconclusive outcome.
        """
        with self._changed:
            while key not in self._outcomes and not self._ended:
                self._changed.wait(0.2)  # an endless wait cannot be interrupted on Windows
            if key in self._outcomes:
                return self._outcomes[key]
            if self._complaints:
                return ItemResult("inconclusive", inert(self._complaints.pop()))
            return UNFINISHED if key else PASSED

    def stop(self) -> None:
        """Send no further request. Those in flight are paid for, so get a while to arrive."""
        if not self.cut_short and len(self._outcomes) < len(self._chosen):
            self._interrupt(self._wind_down)

    def close(self) -> None:
        """Cancel whatever goes on, and wait until what has arrived is stored."""
        if self._thread.is_alive():
            self._interrupt(self._cancel)
            self._thread.join(GRACE)

    def _interrupt(self, action: Callable[[], None]) -> None:
        self.cut_short |= not self._ended
        if self._task:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._task.get_loop().call_soon_threadsafe(action)

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def _wind_down(self) -> None:
        asyncio.get_running_loop().call_later(GRACE, self._cancel)
        if self._session:
            self._session.stop("pytest had enough failures.")

    def _drive(self) -> None:
        try:
            self._narrow()
            self.prepared.plan.load()
            wait_for(self._execute())
        except BaseException as error:  # whatever it is, items are waiting to hear of it
            known = isinstance(error, LlmevalError)
            text = str(error) if known else redact(traceback.format_exc(), message=True)
            self._complaints.append(text)
            self.error = True
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _narrow(self) -> None:
        plan = self.prepared.plan
        whole = sum(info.n_cases for _, info, _ in plan.items)
        keys: dict[str, set[str]] = {}
        for label, key in self._chosen:
            keys.setdefault(label, set()).add(key)
        plan.narrow(keys)
        found = {(info.label, case.key) for _, info, cases in plan.items for case in cases}
        if found != self._chosen.keys():
            raise ConfigError("The project's cases changed while pytest ran. Run it again.")
        if len(found) < whole:
            plan.warnings.append(
                f"Not the whole project: pytest selected {len(found):,} of {plural(whole, 'case')}."
            )
        self._standings = {info.label: Standing(info, cases) for _, info, cases in plan.items}

    async def _execute(self) -> None:
        self._task = asyncio.current_task()
        if self.cut_short:
            return
        with self.prepared.open_store() as store:
            try:
                results = await self.prepared.execute(store, progress=self._hear, origin="pytest")
            except asyncio.CancelledError as cancelled:
                if not (hasattr(cancelled, "results") and self.cut_short):
                    raise
                results = cancelled.results
            self._conclude(results)

    def _hear(self, event: Event) -> None:
        if self._session is None and (run_context := RUN_CONTEXT.get()):
            self._session = run_context.session
        if event.kind != "entry_completed" or self.cut_short:
            return
        label = event.entry.variant.label
        with self._changed:
            for key, outcome in self._standings[label].add(event.entry):
                self._outcomes[label, key] = outcome
                self._failures += outcome.red and self._chosen[label, key]
            self._changed.notify_all()
        if self._maxfail and self._failures >= self._maxfail:
            self.stop()

    def _conclude(self, results: Results) -> None:
        for block in verdict_blocks(results.store, results.summary):
            if isinstance(block, Banner):
                self.conclusion.append(inert(visible(f"{block.word} {block.text}")))
            elif isinstance(block, Note):
                self.conclusion.append(inert(visible(block.text)))
        # Such as a variant of skipped cases whose model is down, or a budget that ran out.
        if not (results.passed or self.cut_short or any(o.red for o in self._outcomes.values())):
            self._complaints.append("\n".join(self.conclusion))
