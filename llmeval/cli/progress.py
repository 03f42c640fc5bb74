"""Shows on standard error how far a run has come: a live bar, or in a log a line now and then."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from llmeval.core.errors import plural
from llmeval.core.events import Event
from llmeval.core.secrets import redact
from llmeval.reports.wording import inert, visible

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

LOG_EVERY = 15  # seconds

_LOOK_EVERY = 0.2
_REPEAT_WAIT = 300


class ProgressDisplay:
    """A listener that only counts. A thread does the drawing, so that the engine never waits."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._counts: Counter[str | None] = Counter()
        self._notices: list[str] = []
        self.waiting_for: Callable[[], str] = lambda: ""
        """Gives a sentence on the batch jobs that the run waits for, if there are any."""
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._live if sys.stderr.isatty() else self._log)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def __call__(self, event: Event) -> None:
        if event.kind == "try_completed":
            self._counts[event.entry.tries[event.number or 0].status] += 1
        elif event.kind == "entry_completed":  # tries that were not needed, or could not be made
            self._total -= event.entry.variant.rule.total - len(event.entry.tries)

    def notify(self, notice: str) -> None:
        """Show a notice under the bar. It goes with the bar, since the report repeats it."""
        self._notices.append(inert(visible(redact(notice))))

    def _state(self) -> tuple[int, str]:
        counts = dict(self._counts)
        tally = ", ".join(
            f"{counts.get(status, 0):,} {status}" for status in ("pass", "fail", "error")
        )
        return sum(counts.values()), tally

    def line(self) -> str:
        """What a log is told now and then."""
        done, tally = self._state()
        return f"{done:,} of {plural(self._total, 'try')}: {tally}"

    def picture(self, console: "Console") -> "Callable[[], RenderableType]":
        """A function that draws what a terminal shows at the moment."""
        from rich import progress

        bar = progress.Progress(
            progress.BarColumn(bar_width=24),
            progress.MofNCompleteColumn(),
            "{task.description}",
            progress.TimeRemainingColumn(compact=True),
        )
        task = bar.add_task("", total=self._total)

        def draw() -> "RenderableType":
            done, tally = self._state()
            bar.update(task, completed=done, total=self._total, description=f"tries: {tally}")
            return bar.get_renderable()

        return draw

    def _log(self) -> None:
        last, last_time = "", time.monotonic()
        while not self._done.wait(_LOOK_EVERY):
            waiting, quiet = self.waiting_for(), time.monotonic() - last_time
            line = waiting or self.line()
            # A wait is announced at once. It may last a day, so it is not repeated as often.
            begins_waiting = waiting and not last.startswith("Waiting")
            if begins_waiting or quiet >= (_REPEAT_WAIT if waiting and line == last else LOG_EVERY):
                print(line, file=sys.stderr, flush=True)
                last, last_time = line, time.monotonic()

    def _live(self) -> None:
        if self._done.wait(0.1):
            return
        from rich.console import Console, Group
        from rich.live import Live
        from rich.text import Text

        console = Console(stderr=True)
        picture = self.picture(console)

        def draw() -> "RenderableType":
            return Group(picture(), *map(Text, filter(None, [self.waiting_for(), *self._notices])))

        with Live(
            console=console,
            transient=True,
            get_renderable=draw,
            redirect_stdout=sys.stdout.isatty(),
        ):
            self._done.wait()
