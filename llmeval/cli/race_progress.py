"""Shows a race's standings on standard error: a live table, or in a log a line now and then."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from llmeval.api.race_strategy import RaceStrategy
from llmeval.cli.progress import ProgressDisplay
from llmeval.reports.blocks import Note
from llmeval.reports.race import progress_line, standings_table
from llmeval.reports.wording import inert, visible

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_OTHER_LINES = 8  # of the screen, for all but the variants' rows


class RaceDisplay(ProgressDisplay):
    """In place of a bar, since nobody knows how far a race will go."""

    def __init__(self, total: int, strategy: RaceStrategy) -> None:
        super().__init__(total)
        self._strategy = strategy

    def line(self) -> str:
        tries, _ = self._state()
        text = progress_line(self._strategy.standings(), self._strategy.race.cases, tries)
        return inert(visible(text))

    def picture(self, console: "Console") -> "Callable[[], RenderableType]":
        from rich.text import Text

        from llmeval.reports.terminal import drawn

        def draw() -> Text:
            rows = max(2, (console.height - _OTHER_LINES) // 2)  # a long label takes its own line
            table = standings_table(self._strategy.standings()[:rows])
            return Text.from_ansi(drawn([table, Note(self.line())], sys.stderr).rstrip("\n"))

        return draw
