"""Reviewers' names, however they were typed."""

import unicodedata
from collections.abc import Iterable

from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.store.reviews import Review


def usual_spelling(name: str, known: Iterable[str], where: str = "--reviewer") -> str:
    """A reviewer's name, spelt as before if only case and spacing differ."""
    if not (name := " ".join(unicodedata.normalize("NFC", name).split())):
        raise ConfigError(f"{where} is empty, but must be a reviewer's name.")
    return next((other for other in known if other.casefold() == name.casefold()), name)


def known_reviewer(name: str, reviews: Iterable[Review], where: str = "--reviewer") -> str:
    """The name of someone who has reviewed, or else an error."""
    known = sorted({review.reviewer for review in reviews})
    if (name := usual_spelling(name, known, where)) not in known:
        hint = suggest(name, known) if known else 'Score some replies with "llmeval review".'
        raise ConfigError(f"{where} is {shown(name)}, who has no reviews. {hint}")
    return name
