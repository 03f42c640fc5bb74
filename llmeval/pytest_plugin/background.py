"""The one engine run behind a session's items, in a thread beside pytest's own."""

import asyncio
import contextlib
import functools
import threading
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from llmeval.api.blocking import GRACE, wait_for
from llmeval.api.execution import OpenRun, Prepared
from llmeval.api.projects import prepare_run
from llmeval.api.results import Results
from llmeval.core.errors import ConfigError, LlmevalError, plural
from llmeval.core.events import Event
from llmeval.core.secrets import redact
from llmeval.pytest_plugin.results import PASSED, UNFINISHED, ItemResult, Key, VariantResults
from llmeval.reports.blocks import Banner, Note
from llmeval.reports.outline import verdict_blocks
from llmeval.reports.wording import inert, visible


class BackgroundRun:
    """Runs the selected cases in a thread, and hands each result to the item that waits for it.

    It stops by itself after `maxfail` failures, without waiting for pytest to reach them. Its
    public methods may be called from any thread.
    """

    def __init__(self, root: Path, overrides: Sequence[str], maxfail: int | None) -> None:
        self._root, self._overrides, self._maxfail = root, overrides, maxfail
        self.error = self.cut_short = False
        self.conclusion: list[str] = []
        self._chosen: dict[Key, bool] = {}
        self._results: dict[Key, ItemResult] = {}
        self._variants: dict[str, VariantResults] = {}
        self._failures = 0
        self._faults: list[str] = []
        self._changed = threading.Condition()
        self._ended = False
        self._thread = threading.Thread(target=self._drive, daemon=True, name="llmeval-pytest")
        self._open: OpenRun | None = None
        self._task: asyncio.Task[None] | None = None

    @functools.cached_property
    def prepared(self) -> Prepared:
        """The whole project, checked without API keys. `start` narrows it."""
        return prepare_run(self._overrides, self._root)

    def start(self, chosen: dict[Key, bool]) -> None:
        """Start on these cases, unless already started. Those marked True count for `maxfail`."""
        with self._changed:
            if not self._chosen:
                self._chosen = chosen
                self._thread.start()

    def result(self, key: Key | None) -> ItemResult:
        """Wait for a case, or with None for the run's end.

        A fault of the run that no case shows is told once, as an inconclusive result.
        """
        with self._changed:
            while key not in self._results and not self._ended:
                self._changed.wait(0.2)  # an endless wait cannot be interrupted on Windows
            if key in self._results:
                return self._results[key]
            if self._faults:
                return ItemResult("inconclusive", inert(self._faults.pop()))
            return UNFINISHED if key else PASSED

    def stop(self) -> None:
        """Send no further request. Those in flight are paid for, so they get time to arrive."""
        if not self.cut_short and len(self._results) < len(self._chosen):
            self._interrupt(self._wind_down)

    def close(self) -> None:
        """Cancel whatever goes on, and wait until the replies in flight are stored."""
        if self._thread.is_alive():
            if not self.cut_short:
                self._interrupt(self._cancel)
            self._thread.join(2 * GRACE)

    def _interrupt(self, action: Callable[[], None]) -> None:
        self.cut_short |= not self._ended
        if self._task:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._task.get_loop().call_soon_threadsafe(action)

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()

    def _wind_down(self) -> None:
        if self._open:
            self._open.stop("pytest had enough failures.")
        asyncio.get_running_loop().call_later(GRACE, self._cancel)

    def _drive(self) -> None:
        try:
            prepared = self._narrowed()
            prepared.plan.load()
            wait_for(self._execute(prepared))
        except BaseException as error:  # whatever it is, items are waiting to hear of it
            known = isinstance(error, LlmevalError)
            text = str(error) if known else redact(traceback.format_exc(), message=True)
            self._faults.append(text)
            self.error = True
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _narrowed(self) -> Prepared:
        """The project, with only the cases that pytest selected."""
        whole = sum(item.info.n_cases for item in self.prepared.plan.items)
        plan = self.prepared.plan.narrowed(
            lambda info, case: (info.label, case.key) in self._chosen
        )
        selected, notices = sum(item.info.n_cases for item in plan.items), [*self.prepared.notices]
        if selected != len(self._chosen):
            raise ConfigError("The project's cases changed while pytest ran. Run it again.")
        if selected < whole:
            notices.append(
                f"Not the whole project: pytest selected {selected:,} of {plural(whole, 'case')}."
            )
        self._variants = {info.label: VariantResults(info, cases) for _, info, cases in plan.items}
        return Prepared(plan, replace(self.prepared.start, origin="pytest"), notices)

    async def _execute(self, prepared: Prepared) -> None:
        self._task = asyncio.current_task()
        if self.cut_short:
            return
        self._open = run = OpenRun(prepared, progress=self._on_event)
        with run.store:
            try:
                await run.complete()
            except asyncio.CancelledError:
                if not self.cut_short:
                    raise
            self._conclude(run.results)

    def _on_event(self, event: Event) -> None:
        if event.kind != "entry_completed" or self.cut_short:
            return
        label = event.entry.variant.label
        with self._changed:
            for key, result in self._variants[label].add(event.entry):
                self._results[label, key] = result
                if result.red and self._chosen[label, key]:
                    self._failures += 1
            self._changed.notify_all()
        if self._maxfail and self._failures >= self._maxfail:
            self.stop()

    def _conclude(self, results: Results) -> None:
        for block in verdict_blocks(results.store, results.summary):
            if isinstance(block, Banner):
                self.conclusion.append(inert(visible(f"{block.word} {block.text}")))
            elif isinstance(block, Note):
                self.conclusion.append(inert(visible(block.text)))
        # A run can fall short with no item red, as when the model of skipped cases is down.
        if not (results.passed or self.cut_short or any(r.red for r in self._results.values())):
            self._faults.append("\n".join(self.conclusion))
