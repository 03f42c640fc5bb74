"""Opens a project's store for the code that works with its reviews."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from llmeval.config import has_settings
from llmeval.core.errors import ConfigError, Notify
from llmeval.review import sampling
from llmeval.review.review_set import ReviewSet
from llmeval.store import Store
from llmeval.store.reader import FOLDER
from llmeval.store.reviews import Reviews

_LARGE = 50_000  # tries, which take seconds to read


@contextlib.contextmanager
def open_review_set(
    root: Path,
    run: str | None,
    sample: int | None = None,
    *,
    needs_run: bool = True,
    notify: Notify = lambda text: None,
) -> Iterator[ReviewSet]:
    """A run's replies, by default the latest's, with the project's reviews.

    `sample` first draws that many random tries from each variant. Without `needs_run`, the project
    may have no run yet, as when reviews are imported into a fresh checkout.
    """
    with Store(root, create=not needs_run and has_settings(root)) as store:
        has_latest = any(not each.imported for each in store.runs())
        info = store.run(run) if needs_run or run or has_latest else None
        variants = store.variants(info.id) if info else []
        if (tries := sum(v.n_cases * v.rule.total for v in variants)) >= _LARGE:
            notify(f"Reading the replies of {tries:,} tries...")
        review_set = ReviewSet(store, info)
        if needs_run and not review_set.replies.counts:
            raise ConfigError('The run has no replies to review. Name another with "--run".')
        if sample:
            sampling.draw(review_set, sample)
        yield review_set


@contextlib.contextmanager
def stored_reviews(root: Path) -> Iterator[Reviews]:
    """A project's reviews and drafts. If it has no store, they are empty, and none is created."""
    with Store(root if (root / FOLDER).is_dir() else None) as store:
        yield Reviews(store)
