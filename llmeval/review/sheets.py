"""Reviews as rows, for people who work in a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from llmeval.core.errors import ConfigError, Notify
from llmeval.core.jsontext import as_text
from llmeval.datasets import read_rows
from llmeval.reports.records import cell
from llmeval.review.queue import Queue
from llmeval.review.review_set import ReviewSet
from llmeval.review.reviewers import known_reviewer, usual_spelling
from llmeval.review.scales import VERDICTS, ReviewScale
from llmeval.store.items import Item
from llmeval.store.reviews import Review

PENDING = ("case", "prompt", "reply", "reviewer", "score", "comment", "scale", "reply_id")
COLUMNS = (*PENDING, "variant", "try", "origin", "time", "case_id")
_READ = (*COLUMNS, "run", "model", "comments")
_EXACT = ("prompt", "reply")


def review_rows(
    review_set: ReviewSet, reviewer: str | None, *, history: bool, only_run: bool
) -> Iterator[dict[str, Any]]:
    """A row with the keys in `COLUMNS` for each review by `reviewer`, or by anyone.

    `history` adds the reviews that were corrected. `only_run` keeps those of the run's replies.
    """
    reviews = review_set.tables.entries() if history else review_set.reviews()
    if reviewer:
        name = known_reviewer(reviewer, review_set.reviews())
        reviews = [review for review in reviews if review.reviewer == name]
    if only_run:
        reviews = [review for review in reviews if review.key in review_set.replies]
    return map(_review_row, reviews)


def _review_row(review: Review) -> dict[str, Any]:
    return {
        "case": review.case,
        "prompt": review.prompt,
        "reply": review.reply,
        "reviewer": review.reviewer,
        "score": _score_cell(review),
        "comment": review.comment,
        "scale": review.scale,
        "reply_id": review.key,
        "variant": review.variant,
        "try": review.number,
        "origin": review.origin,
        "time": review.time,
        "case_id": "c" + review.case_key,
    }


def _score_cell(review: Review) -> str | float:
    label = ReviewScale.parse(review.scale).label(review.score)
    if label in VERDICTS:
        return label
    return review.score if review.score % 1 else int(review.score)


def pending_rows(
    review_set: ReviewSet, reviewer: str | None, scale: str | None, *, only_sample: bool
) -> Iterator[dict[str, Any]]:
    """A row with the keys in `PENDING` for each reply that `reviewer` has yet to score.

    Without a reviewer, they are the replies that nobody has scored. No row names a model.
    """
    queue = Queue(review_set, reviewer or "anyone", scale)
    items = queue.pending()
    if only_sample:  # which comes first
        items = takewhile(lambda item: item.key in queue.sample, items)
    if not reviewer:
        items = (item for item in items if not queue.settled(review_set.reviews(key=item.key)))
    name = queue.reviewer if reviewer else ""
    return (_pending_row(review_set, item, name, queue.scale) for item in items)


def _pending_row(
    review_set: ReviewSet, item: Item, reviewer: str, scale: ReviewScale
) -> dict[str, Any]:
    prompt, reply = review_set.read(item)[0].shown
    values = item.case, prompt, reply, reviewer, "", "", scale.name, item.key
    return dict(zip(PENDING, values, strict=True))


def _text(value: Any) -> str:
    """A cell without the apostrophe that kept it from being a formula."""
    text = "" if value is None else as_text(value)
    return text[1:] if text.startswith("'") and cell(text[1:]) == text else text


def sheet_rows(
    path: Path,
    sheet: str | None = None,
    encoding: str | None = None,
    notify: Notify = lambda text: None,
) -> Iterator[tuple[str, list[str], dict[str, str]]]:
    """Each row's place, its columns, and its text for every column that a review may have."""
    # A doubtful row is let through, since an import refuses any that is about no stored reply.
    layout = {"wanted": _READ, "inputs": ("case", "reply_id"), "refuses_doubts": False}
    for where, cells in read_rows(
        path, str(path), notify=notify, sheet=sheet, encoding=encoding, **layout
    ):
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
        if not any(_is_stored_as(row, review) for review in stored[row["reply_id"] or row["case"]]):
            raise ConfigError(f"{where} holds a review that is not stored. {advice}")


def _is_stored_as(row: dict[str, str], review: Review) -> bool:
    with suppress(ConfigError):
        score = ReviewScale.parse(review.scale).read(row["score"], "score")
        same = (
            usual_spelling(row["reviewer"] or review.reviewer, [review.reviewer]) == review.reviewer
        )
        return same and (score, row["comment"]) == (review.score, review.comment)
    return False
