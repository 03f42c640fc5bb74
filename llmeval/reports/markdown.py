"""A report as GitHub's Markdown, small enough for a pull-request comment."""

import re
from collections.abc import Iterable, Iterator
from typing import assert_never

from llmeval.reports.blocks import Banner, Block, Detail, Diff, Heading, Note, Table, aligned
from llmeval.reports.wording import inert, visible

MAX_BYTES = 60_000  # GitHub refuses a comment of more than 65,536 characters
_CUT = "_Some parts are left out, to fit a comment. The HTML report has them all._\n"
_ICONS = {"pass": "✅ ", "fail": "❌ ", "inconclusive": "⚠️ "}
# A backslash does not stop GitHub from making a link, a mention or an emoji; only code does.
_ACTIVE = re.compile(r"[\\`*_\[\]<>~&@#!]|://|www\.|:[\w+-]+:|GH-\d|\$(?![\d])", re.IGNORECASE)
_OPENER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+]))(.)")  # of a list or a rule


def markdown(blocks: Iterable[Block]) -> Iterator[str]:
    """The blocks that fit. A conclusion is never left out."""
    texts = [(block, inert(_block(block)) + "\n\n") for block in blocks]
    room = MAX_BYTES - sum(len(text.encode()) for b, text in texts if isinstance(b, Banner))
    cut = False
    for block, text in texts:
        size = 0 if isinstance(block, Banner) else len(text.encode())
        if size <= room or not size:
            room -= size
            yield text
        else:
            cut = True
    if cut:
        yield _CUT


def _block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"### {_prose(text)}"
        case Note(text):
            return _OPENER.sub(r"\1\\\2", _prose(text.lstrip(" ")))
        case Banner(word, text, tone):
            return f"{_ICONS.get(tone, '')}**{word}** {_prose(text)}"
        case Table(columns, rows, names):
            rule = "|" + "---|" * names + "---:|" * (len(columns) - names)
            return "\n".join([_row(columns), rule, *map(_row, rows)])
        case Detail(word, title, _, rows):
            return f"**{word}** {_prose(title)}\n\n{_fenced(aligned(rows), 'text')}"
        case Diff(lines):
            return _fenced(lines, "diff")
    assert_never(block)


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def _prose(text: str) -> str:
    """Each word that could be read as markup is set as code."""
    words = []
    for word in visible(text).split(" "):
        if _ACTIVE.search(word):
            code = word.rstrip(",;")
            ticks, pad = _ticks(code, 1), " " if "`" in code else ""
            words.append(f"{ticks}{pad}{code}{pad}{ticks}{word.removeprefix(code)}")
        else:
            words.append(word.replace("$", r"\$"))
    return " ".join(words)


def _row(cells: list[str]) -> str:
    return "| " + " | ".join(_prose(cell).replace("|", r"\|") for cell in cells) + " |"


def _fenced(lines: Iterable[str], language: str) -> str:
    text = "\n".join(map(visible, lines))
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"
