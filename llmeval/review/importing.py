"""Finds the reply that each row of a sheet is about, and stores its review."""

import functools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from llmeval.core.errors import ConfigError, plural, shown, suggest
from llmeval.core.parse import parse
from llmeval.reports.wording import visible
from llmeval.review.exchanges import Exchange
from llmeval.review.review_set import ReviewSet, now
from llmeval.review.reviewers import usual_spelling
from llmeval.review.scales import VERDICTS, ReviewScale
from llmeval.review.sheets import sheet_rows
from llmeval.store.items import Item
from llmeval.store.reviews import Origin, Review

_MOST_PROBLEMS = 20  # that one error lists
_MOST_NAMES = 20  # of cases, among which an error suggests one


class Importer:
    """Stores every row of a file, or none. `reviewer` is for the rows that name nobody."""

    def __init__(self, review_set: ReviewSet, scale: str | None, reviewer: str | None) -> None:
        self._review_set, self._reviewer = review_set, reviewer
        self._scale = ReviewScale.parse(scale) if scale else None
        self._default = functools.cache(review_set.scale)
        self._names = {review.reviewer for review in review_set.reviews()}
        self._review_set_of = functools.cache(
            lambda run: ReviewSet(review_set.store, review_set.store.run(run))
        )

    def load(self, path: Path, sheet: str | None = None, encoding: str | None = None) -> str:
        """Import a file, and say what came of it."""
        found: dict[tuple[str, str, str], tuple[str, Review]] = {}
        problems, replaced, counts = [], [], Counter[str]()
        fresh = []
        notices: list[str] = []
        for where, columns, row in sheet_rows(path, sheet, encoding, notices.append):
            self._check_columns(columns, where)
            if not (row["score"] or row["comment"]):
                counts["without a score"] += 1
                continue
            try:
                review, earlier = self._review(row, where)
            except ConfigError as error:
                problems.append(visible(str(error)))
                continue
            slot = review.key, review.case_key, review.reviewer
            first, twin = found.setdefault(slot, (where, review))
            if twin is not review and _content(twin) != _content(review):
                problems.append(f"{where} and {first} review one reply differently. Keep one.")
            elif twin is not review or any(_content(old) == _content(review) for old in earlier):
                counts["already stored"] += 1
            elif earlier and self._outdated(review, row["time"]):
                counts["corrected since"] += 1
            else:
                fresh.append(review)
                replaced += [old.id for old in earlier]
        if problems:
            raise _nothing_imported(problems)
        if not found:
            raise ConfigError(f'{path} holds no reviews. Fill in its "score" column.')
        self._review_set.tables.add(fresh, replaced)
        return "\n".join([*notices, _summary(fresh, len(replaced), counts)])

    def _check_columns(self, columns: list[str], where: str) -> None:
        needed = {"case": "reply_id" not in columns, "reviewer": not self._reviewer, "score": True}
        for name, is_needed in needed.items():
            if is_needed and name not in columns:
                raise ConfigError(
                    f'{where} has no column "{name}", only {shown(columns, 200)}. '
                    'A review needs "case", "reviewer" and "score".'
                )

    def _outdated(self, review: Review, time: str) -> bool:
        """Whether a row repeats a review that has since been corrected, as an old sheet does."""
        own = [
            r for r in self._review_set.tables.entries(review.key) if r.reviewer == review.reviewer
        ]
        imported = [old for old in own if old.origin == "import" and old.case == review.case][-1:]
        exported = [old for old in own if old.time == time]
        return any(_content(old) == _content(review) for old in imported + exported)

    def _review(self, row: dict[str, str], where: str) -> tuple[Review, list[Review]]:
        """A row's review, and those that it would replace."""
        if not (row["case"] or row["reply_id"]):
            raise ConfigError(
                f"{where} names no case. If it is a total or a note, delete it. If it is a review, "
                'fill in "case".'
            )
        name = usual_spelling(
            row["reviewer"] or self._reviewer or "", self._names, f"{where}: reviewer"
        )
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
        review_set, key = self._review_set, row["reply_id"]
        detached: list[Review] = []  # reviews that hold the reply's texts, where the run lacks it
        if key and key not in review_set.replies:
            detached = [*review_set.reviews(key=key), *_from_export(row)]
        if detached:
            base = next((old for old in detached if old.case == row["case"]), detached[0])
            earlier = [
                old for old in review_set.reviews(name, key) if old.case_key == base.case_key
            ]
            review = replace(base, reviewer=name, score=score, scale=scale.name, time=now())
            review = replace(review, comment=row["comment"], origin=origin)
        else:
            review_set, item = (self._by_id if key else self._by_case)(row, where)
            review = review_set.review(item, name, score, scale.name, row["comment"], origin)
            earlier = review_set.about(item, name)
        if origin == "accepted" and any(old.score != score for old in earlier):
            review = replace(review, origin="corrected")
        return review, earlier

    def _by_id(self, row: dict[str, str], where: str) -> tuple[ReviewSet, Item]:
        """The reply with a row's `reply_id`, in any run, since a sheet may come back late."""
        for review_set in self._review_sets():
            index, key = review_set.replies.index, row["reply_id"]
            if item := next(index.with_key(key, case=row["case"]), None) or index.first(key):
                return review_set, item
        raise ConfigError(f"{where}: no stored run has the reply {shown(row['reply_id'])}.")

    def _review_sets(self) -> Iterator[ReviewSet]:
        yield self._review_set
        for run in reversed(self._review_set.store.runs()):
            yield self._review_set_of(str(run.id))

    def _by_case(self, row: dict[str, str], where: str) -> tuple[ReviewSet, Item]:
        """The one reply that a row's `case` and other columns select, in the `run` it names."""
        try:
            review_set = self._review_set_of(row["run"]) if row["run"] else self._review_set
        except ConfigError as error:
            raise ConfigError(f"{where}: {error}") from None
        run = f"run {review_set.run.id}" if review_set.run else "this project"
        index = review_set.replies.index
        if not (items := index.of_case(row["case"])):
            names = index.case_names(_MOST_NAMES + 1)
            hint = suggest(row["case"], names) if len(names) <= _MOST_NAMES else ""
            raise ConfigError(
                f"{where}: {run} has no reply for the case {shown(row['case'])}. {hint}".strip()
            )
        # "prompt" may hold a prompt's name, as "llmeval export" writes it, or merely its text.
        named = any(variant.prompt == row["prompt"] for variant in review_set.replies.variants)
        columns = ["variant", "model", "prompt", "try"] if named else ["variant", "model", "try"]
        for name in columns:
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
        return review_set, items[0]


def _nothing_imported(problems: list[str]) -> ConfigError:
    lines = [f"Nothing was imported, as {plural(len(problems), 'row')} cannot be used."]
    lines += problems[:_MOST_PROBLEMS]
    if len(problems) > _MOST_PROBLEMS:
        lines.append(f"And {len(problems) - _MOST_PROBLEMS:,} more.")
    return ConfigError("\n".join(lines))


def _summary(added: list[Review], replaced: int, skipped: Counter[str]) -> str:
    text = f"Imported {plural(len(added), 'review')}"
    if added:
        text += " on the scale " + " and ".join(sorted({review.scale for review in added}))
    text += f", replacing {replaced:,}." if replaced else "."
    return text + "".join(f" Skipped {plural(n, 'row')} {why}." for why, n in skipped.items())


def _from_export(row: dict[str, str]) -> list[Review]:
    """The review that an exported row holds, without its reviewer and score.

    The list is empty unless the row's prompt and reply still hash to its `reply_id`.
    """
    exchange = Exchange(row["prompt"], row["reply"])
    if exchange.key != row["reply_id"]:  # Git and editors may have changed the line breaks
        exchange = Exchange(*(row[key].replace("\r\n", "\n") for key in ("prompt", "reply")))
    if not (row["case_id"] and row["try"].isdecimal() and exchange.key == row["reply_id"]):
        return []
    blank = dict.fromkeys(("reviewer", "scale", "time"), "") | {"score": 0, "origin": "import"}
    place = {"case": row["case"], "case_key": row["case_id"][1:], "variant": row["variant"]}
    fields = {"key": exchange.key, "number": int(row["try"]), **exchange._asdict()}
    return [msgspec.convert(fields | place | blank, Review)]


def _facts(item: Item) -> dict[str, str]:
    info, number = item.variant, str(item.number)
    return {"variant": info.label, "model": info.model, "prompt": info.prompt, "try": number}


def _content(review: Review) -> tuple[float, str, str]:
    return review.score, review.scale, review.comment
