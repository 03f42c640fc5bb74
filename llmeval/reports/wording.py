"""Numbers as reports print them, and users' and models' text made safe to look at."""

import re
import shlex
from datetime import datetime
from pathlib import Path

from llmeval.analysis.summary import Spend
from llmeval.core.runs import RunInfo
from llmeval.core.stats import Interval

_JOINERS = "\u200c\u200d"  # invisible, but part of how Persian, Hindi and emoji are spelt
_LOOKS_ESCAPED = re.compile(r"\\(?=[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|[\x00-\x1f])")
# GitHub reads a line that starts with "::" as a command. It, Azure Pipelines and TeamCity also
# read "##[", "##vso[" and "##teamcity[" anywhere in a line.
_LINE_COMMAND = re.compile(r"(?<![^\r\n])((?:[^\S\n]|\x1b\[[\d;]*m)*)::")
_BRACKET_COMMAND = re.compile(r"(?i)(##(?:vso|teamcity)?)\[")


def visible(text: str, keep: str = "") -> str:
    r"""Text with each control or invisible character, except those in `keep`, as an escape.

    >>> print(visible("\x1b[2J\u00a0"))
    \x1b[2J\xa0
    """
    if text.isprintable():
        return text
    keep += "" if text.translate(dict.fromkeys(map(ord, _JOINERS))).isascii() else _JOINERS
    return "".join(
        char if char.isprintable() or char in keep else char.encode("unicode_escape").decode()
        for char in text
    )


def inert(text: str) -> str:
    r"""Text with a backslash in whatever a CI service would obey in a log.

    Apply it last, since wrapping can move "::" to the start of a line.

    >>> print(inert("::error::a ##[group]b"))
    \::error::a ##\[group]b
    """
    return _BRACKET_COMMAND.sub(r"\1\\[", _LINE_COMMAND.sub(r"\1\\::", text))


def inert_json(text: str) -> str:
    """Likewise for JSON, which reads back the same."""
    return _BRACKET_COMMAND.sub(r"\1\\u005b", text)


def inert_xml(text: str) -> str:
    """Likewise for XML, which reads back the same."""
    return _BRACKET_COMMAND.sub(r"\1&#91;", _LINE_COMMAND.sub(r"\1&#58;:", text))


def shortened(text: str, limit: int) -> str:
    """The start and the end of a long text, as an answer is usually at one or the other."""
    if len(text) <= limit + 30:
        return text
    head, tail = limit * 2 // 3, limit // 3
    return f"{text[:head]}…[{len(text) - head - tail:,} more characters]…{text[-tail:]}"


def clipped(text: str, limit: int) -> str:
    """The start of a long text."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quoted(text: str, limit: int = 400) -> str:
    r"""Text in quotes with its whitespace showing. A line that ends in `\n` is broken there."""
    text = _LOOKS_ESCAPED.sub(r"\\\\", shortened(text, limit))
    lines = visible(text, keep="\n").split("\n")
    broken = len([line for line in lines if line]) > 1 and len(lines) <= 16
    return '"' + ("\\n\n" if broken else "\\n").join(lines).removesuffix("\n") + '"'


def percent(share: float | None) -> str:
    """`80%`. Only nothing is `0%`, and only everything `100%`."""
    if share is None:
        return "-"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share < 1 else f"{share:.0%}"


def percent_range(interval: Interval | None) -> str:
    """`49-94%`."""
    return f"{percent(interval[0])[:-1]}-{percent(interval[1])}" if interval else "-"


def points(difference: float) -> str:
    """A difference of shares in percentage points: `8`, `-0.4`."""
    size = difference * 100
    return f"{size:.0f}" if abs(size) >= 1 else f"{size + 0.0:.1g}"


def p_value(p: float) -> str:
    """`p = 0.004`."""
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def number(value: float) -> str:
    """Three significant digits, or all of a whole part."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def dollars(cost: float | None) -> str:
    """`$1.25`, `$0.00042` or `unknown`."""
    if cost is None:
        return "unknown"
    if round(cost, 3) >= 0.1:
        return f"${cost:,.2f}"
    return f"${float(f'{cost:.2g}'):.12f}".rstrip("0").removesuffix(".")


def spend(paid: Spend) -> str:
    """An amount, with what is known of it if it is unknown."""
    floor = f" (at least {dollars(paid.known)})" if paid.total is None and paid.known else ""
    return dollars(paid.total) + floor


def seconds(time: float | None) -> str:
    """`250 ms` or `1.5 s`."""
    if time is None:
        return "-"
    return f"{time * 1000:.0f} ms" if time < 1 else f"{time:.1f} s"


def moment(iso: str) -> str:
    """A stored time on the reader's clock."""
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M")


def provenance(run: RunInfo) -> list[str]:
    """What is known of where a run came from: `"shorter prompt"`, `commit 1a2b3c4 with changes`."""
    facts = [f'"{clipped(run.name, 80)}"'] if run.name else []
    if run.commit:
        facts.append(f"commit {run.commit[:7]}" + (" with changes" if run.dirty else ""))
    if run.imported:
        facts.append(f"imported from {run.imported}")
    return facts


def command(words: str, root: Path | None) -> str:
    """A command to suggest, with `--path` if the project is not the working directory."""
    folder = (root or Path()).resolve()
    folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    return f"llmeval {words}" + (f" --path {shlex.quote(str(folder))}" if folder.parts else "")
