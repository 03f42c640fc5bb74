"""Reviews as rows, for people who work in a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import as_text
from llmeval.datasets import read_rows
from llmeval.reports.records import cell
from llmeval.review.items import Item, ReviewSet
from llmeval.review.reviewers import usual_spelling
from llmeval.review.scales import VERDICTS, ReviewScale
from llmeval.store.reviews import Review

PENDING = ("case", "prompt", "reply", "reviewer", "score", "comment", "scale", "reply_id")
COLUMNS = (*PENDING, "variant", "try", "origin", "time", "case_id")
_READ = (*COLUMNS, "run", "model", "comments")
_EXACT = ("prompt", "reply")


def review_rows(reviews: Iterable[Review]) -> Iterator[dict[str, Any]]:
    """A row with the keys in `COLUMNS` for each review."""
    for r in reviews:
        label = ReviewScale.parse(r.scale).label(r.score)
        score = label if label in VERDICTS else r.score if r.score % 1 else int(r.score)
        values = r.case, r.prompt, r.reply, r.reviewer, score, r.comment, r.scale, r.key
        source = r.variant, r.number, r.origin, r.time, "c" + r.case_key
        yield dict(zip(COLUMNS, (*values, *source), strict=True))


def pending_rows(
    review_set: ReviewSet, items: Iterable[Item], reviewer: str, scale: ReviewScale
) -> Iterator[dict[str, Any]]:
    """A row with the keys in `PENDING` for each item. None says which model wrote its reply."""
    for item in items:
        values = item.case, *review_set.read(item)[0].shown, reviewer, "", "", scale.name, item.key
        yield dict(zip(PENDING, values, strict=True))


def _text(value: Any) -> str:
    """A cell without the apostrophe that kept it from being a formula."""
    text = "" if value is None else as_text(value)
    return text[1:] if text.startswith("'") and cell(text[1:]) == text else text


def sheet_rows(
    path: Path, sheet: str | None = None, encoding: str | None = None
) -> Iterator[tuple[str, list[str], dict[str, str]]]:
    """Each row's place, its columns, and its text for every column that a review may have."""
    for where, cells in read_rows(path, str(path), wanted=_READ, sheet=sheet, encoding=encoding):
        row = {name: _text(cells.get(name)) for name in _READ}
        row |= {k: v.replace("\r\n", "\n").strip() for k, v in row.items() if k not in _EXACT}
        yield where, list(cells), row | {"comment": row["comment"] or row["comments"]}


def refuse_unimported(review_set: ReviewSet, path: Path) -> None:
    """Raise ConfigError if writing over a file would lose a review that the store lacks."""
    stored = defaultdict(list)
    for review in review_set.tables.entries():
        stored[review.key].append(review)
        stored[review.case].append(review)
    advice = f'Import it with "llmeval review import {path}", or write to another file.'
    try:
        filled = [(at, row) for at, _, row in sheet_rows(path) if row["score"] or row["comment"]]
    except ConfigError as error:
        if path.suffix.lower() not in (".csv", ".jsonl"):
            return
        raise ConfigError(f"{path} may hold reviews, so it was left alone. {error}") from None
    for where, row in filled:
        if not any(_says(row, review) for review in stored[row["reply_id"] or row["case"]]):
            raise ConfigError(f"{where} holds a review that is not stored. {advice}")


def _says(row: dict[str, str], review: Review) -> bool:
    with suppress(ConfigError):
        score = ReviewScale.parse(review.scale).read(row["score"], "score")
        same = (
            usual_spelling(row["reviewer"] or review.reviewer, [review.reviewer]) == review.reviewer
        )
        return same and (score, row["comment"]) == (review.score, review.comment)
    return False
