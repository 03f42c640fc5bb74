"""What the settings say about how a file holds its rows."""

from collections.abc import Collection, Sequence

from llmeval.core.types import Data


class Layout(Data, frozen=True, kw_only=True):
    """How to read a file. Each format takes the fields that apply to it."""

    wanted: Collection[str] = ()
    """The columns that are looked for. A header that equals one but for case or padding takes its
    spelling, and shows where a table starts under a title."""
    inputs: Collection[str] = ()
    """The columns that say what a case asks, if known. A row of totals leaves some empty."""
    keep_rows: Collection[int] = ()
    """The numbers of rows that are cases, whatever they look like."""
    refuses_doubts: bool = True
    """False for a caller that can itself tell whether a doubtful row is real."""
    header: bool | Sequence[str] = True
    """For a table with no header: False, or the names of its columns."""
    rows: str | None = None
    """JMESPath to the list of rows in a JSON or YAML document."""
    sheet: str | None = None
    encoding: str | None = None
