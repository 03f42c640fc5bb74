"""Reviews as rows, for people who work in a spreadsheet."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from llmeval.core.errors import ConfigError, plural, shown, suggest
from llmeval.core.jsontext import as_text
from llmeval.core.parse import parse
from llmeval.datasets import read_rows
from llmeval.reports.records import cell
from llmeval.review.desk import Desk, Exchange, Item, now, spelled
from llmeval.review.scales import VERDICTS, ReviewScale
from llmeval.store.reviews import Origin, Review

PENDING = ("case", "prompt", "reply", "reviewer", "score", "comment", "scale", "reply_id")
COLUMNS = (*PENDING, "variant", "try", "origin", "time", "case_id")
_READ = (*COLUMNS, "model", "comments")
_EXACT = ("prompt", "reply")
_NAMED = 20  # rows in one error


def review_rows(reviews: Iterable[Review]) -> Iterator[dict[str, Any]]:
    """A row with the keys in `COLUMNS` for each review."""
    for r in reviews:
        label = ReviewScale.parse(r.scale).label(r.score)
        score = label if label in VERDICTS else r.score if r.score % 1 else int(r.score)
        values = r.case, r.prompt, r.reply, r.reviewer, score, r.comment, r.scale, r.key
        source = r.variant, r.number, r.origin, r.time, "c" + r.case_key
        yield dict(zip(COLUMNS, (*values, *source), strict=True))


def pending_rows(
    desk: Desk, items: Iterable[Item], reviewer: str, scale: ReviewScale
) -> Iterator[dict[str, Any]]:
    """A row with the keys in `PENDING` for each item. None says which model wrote its reply."""
    for item in items:
        values = item.case, *desk.read(item)[0], reviewer, "", "", scale.name, item.key
        yield dict(zip(PENDING, values, strict=True))


def _text(value: Any) -> str:
    """A cell without the apostrophe that kept it from being a formula."""
    text = "" if value is None else as_text(value)
    return text[1:] if text.startswith("'") and cell(text[1:]) == text else text


class Importer:
    """Stores every row of a file, or none. `reviewer` is for the rows that name nobody."""

    def __init__(self, desk: Desk, scale: str | None, reviewer: str | None) -> None:
        self._desk, self._reviewer = desk, reviewer
        self._scale = ReviewScale.parse(scale) if scale else None
        self._default = functools.cache(desk.scale)
        self._names = {review.reviewer for review in desk.reviews()}
        self._others: dict[int, Desk] = {}
        self._cases: dict[str, list[Item]] = {}
        for item in desk.items:
            self._cases.setdefault(item.case.strip(), []).append(item)

    def load(self, path: Path, sheet: str | None = None, encoding: str | None = None) -> str:
        """Import a file, and say what came of it."""
        found: dict[tuple[str, str, str], tuple[str, Review]] = {}
        problems, replaced, counts = [], [], Counter[str]()
        fresh = []
        for where, cells in read_rows(
            path, str(path), wanted=_READ, sheet=sheet, encoding=encoding
        ):
            row = {name: _text(cells.get(name)) for name in _READ}
            row |= {k: v.replace("\r\n", "\n").strip() for k, v in row.items() if k not in _EXACT}
            row["comment"] = row["comment"] or row["comments"]
            self._check_columns(cells, where)
            if not (row["score"] or row["comment"]):
                counts["without a score"] += 1
                continue
            try:
                review, earlier = self._review(row, where)
            except ConfigError as error:
                problems.append(str(error))
                continue
            slot = review.key, review.case_key, review.reviewer
            first, twin = found.setdefault(slot, (where, review))
            if twin is not review and _said(twin) != _said(review):
                problems.append(f"{where} and {first} review one reply differently. Keep one.")
            elif twin is not review or any(_said(old) == _said(review) for old in earlier):
                counts["already stored"] += 1
            elif earlier and self._outdated(review, row["time"]):
                counts["corrected since"] += 1
            else:
                fresh.append(review)
                replaced += [old.id for old in earlier]
        if problems:
            more = [f"And {len(problems) - _NAMED:,} more."] * (len(problems) > _NAMED)
            head = f"Nothing was imported, as {plural(len(problems), 'row')} cannot be used."
            raise ConfigError("\n".join([head, *problems[:_NAMED], *more]))
        if not found:
            raise ConfigError(f'{path} holds no reviews. Fill in its "score" column.')
        self._desk.tables.add(fresh, replaced)
        scales = " and ".join(sorted({review.scale for review in fresh}))
        said = f"Imported {plural(len(fresh), 'review')}" + f" on the scale {scales}" * bool(fresh)
        said += f", replacing {len(replaced):,}." if replaced else "."
        return said + "".join(f" Skipped {plural(n, 'row')} {why}." for why, n in counts.items())

    def _check_columns(self, cells: dict[str, Any], where: str) -> None:
        for name, waived in (
            ("case", "reply_id" in cells),
            ("reviewer", self._reviewer),
            ("score", 0),
        ):
            if name not in cells and not waived:
                raise ConfigError(
                    f'{where} has no column "{name}", only {shown(list(cells), 200)}. '
                    'A review needs "case", "reviewer" and "score".'
                )

    def _outdated(self, review: Review, time: str) -> bool:
        """Importing an old sheet again must not undo a correction made in the page."""
        own = [r for r in self._desk.tables.entries(review.key) if r.reviewer == review.reviewer]
        imported = [old for old in own if old.origin == "import" and old.case == review.case][-1:]
        exported = [old for old in own if old.time == time]
        return any(_said(old) == _said(review) for old in imported + exported)

    def _review(self, row: dict[str, str], where: str) -> tuple[Review, list[Review]]:
        """A row's review, and those that it would replace."""
        name = spelled(row["reviewer"] or self._reviewer or "", self._names, f"{where}: reviewer")
        self._names.add(name)
        scale = self._scale
        if row["scale"]:
            scale = ReviewScale.parse(row["scale"], f"{where}: scale")
            if self._scale not in (None, scale):
                raise ConfigError(f"{where} has the scale {scale.name}, which --scale contradicts.")
        elif not scale:
            scale = self._default("pass/fail" if row["score"].lower() in VERDICTS else None)
        score = scale.read(row["score"], f"{where}: score")
        origin: Origin = parse(row["origin"] or "import", Origin, f"{where}: origin")  # type: ignore[arg-type]
        origin = "import" if origin == "page" else origin
        desk, key = self._desk, row["reply_id"]
        if key and key not in desk.by_key and (kept := desk.reviews(key=key) or _whole(row)):
            same = (old for old in [*kept, *_whole(row)] if old.case == row["case"])
            base = next(same, kept[0])
            earlier = [old for old in desk.reviews(name, key) if old.case_key == base.case_key]
            review = replace(base, reviewer=name, score=score, scale=scale.name, time=now())
            review = replace(review, comment=row["comment"], origin=origin)
        else:
            desk, item = self._by_id(row, where) if key else (desk, self._by_case(row, where))
            review = desk.review(item, name, score, scale.name, row["comment"], origin)
            earlier = desk.about(item, name)
        if origin == "accepted" and any(old.score != score for old in earlier):
            review = replace(review, origin="corrected")
        return review, earlier

    def _by_id(self, row: dict[str, str], where: str) -> tuple[Desk, Item]:
        """A sheet may come back after further runs, so its reply is sought in all of them."""
        for desk in self._desks():
            if items := desk.by_key.get(row["reply_id"]):
                return desk, next((item for item in items if item.case == row["case"]), items[0])
        raise ConfigError(f"{where}: no stored run has the reply {shown(row['reply_id'])}.")

    def _desks(self) -> Iterator[Desk]:
        yield self._desk
        store = self._desk.store
        for run in reversed(store.runs()):
            if run.id not in self._others:
                self._others[run.id] = Desk(store, run)
            yield self._others[run.id]

    def _by_case(self, row: dict[str, str], where: str) -> Item:
        run = f"run {self._desk.run.id}" if self._desk.run else "this project"
        if not (items := self._cases.get(row["case"])):
            hint = suggest(row["case"], self._cases) if len(self._cases) <= 20 else ""
            raise ConfigError(
                f"{where}: {run} has no reply for the case {shown(row['case'])}. {hint}".strip()
            )
        # "prompt" may hold a prompt's name, as "llmeval export" writes it, or merely its text.
        named = any(variant.prompt == row["prompt"] for variant in self._desk.variants)
        for name in ("variant", "model", *["prompt"] * named, "try"):
            facts = [_facts(item)[name] for item in items]
            if wanted := row[name].removesuffix(".0") if name == "try" else row[name]:
                if wanted not in facts:
                    raise ConfigError(
                        f"{where}: in {run}, the case {shown(row['case'])} has no reply with the "
                        f"{name} {shown(wanted)}. Choose from: {', '.join(dict.fromkeys(facts))}."
                    )
                items = [item for item, fact in zip(items, facts, strict=True) if fact == wanted]
        if (count := len({item.key for item in items})) > 1:
            name = "variant" if len({item.variant.id for item in items}) > 1 else "try"
            raise ConfigError(
                f"{where}: the case {shown(row['case'])} has {count} different replies in {run}. "
                f'Say which in a column "{name}", as in {shown(_facts(items[0])[name])}.'
            )
        return items[0]


def _whole(row: dict[str, str]) -> list[Review]:
    """An exported review needs no run, so long as its texts are still those that its id names."""
    exchange = Exchange(row["prompt"], row["reply"])
    if not (row["case_id"] and row["try"].isdecimal() and exchange.key == row["reply_id"]):
        return []
    blank = dict.fromkeys(("reviewer", "scale", "time"), "") | {"score": 0, "origin": "import"}
    place = {"case": row["case"], "case_key": row["case_id"][1:], "variant": row["variant"]}
    fields = {"key": exchange.key, "number": int(row["try"]), **exchange._asdict()}
    return [msgspec.convert(fields | place | blank, Review)]


def _facts(item: Item) -> dict[str, str]:
    info, number = item.variant, str(item.number)
    return {"variant": info.label, "model": info.model, "prompt": info.prompt, "try": number}


def _said(review: Review) -> tuple[float, str, str]:
    return review.score, review.scale, review.comment
