"""The order in which one model's variants take their cases."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case
from llmeval.engine.cache_places import can_be_cached
from llmeval.engine.job import Job

_SIDE_BY_SIDE = 32  # variants, each of which keeps some of its cases in memory
_SAMPLE = 20  # cases whose prompts are measured


class Work(NamedTuple):
    """A variant, as the engine and as the store know it, with the cases to run."""

    job: Job
    info: VariantInfo
    cases: Iterable[Case]


def in_order(items: Sequence[Work]) -> Iterator[tuple[Work, Case]]:
    """One variant after another, unless they have long prompts and share a provider's cache.

    Those take each case together, so that what its prompts share is read before it expires.
    """
    by_scope: dict[object, list[Work]] = {}
    for item in items:
        caching = item.job.subject.info.caching if item.job.subject else None
        by_scope.setdefault(caching and caching.scope, []).append(item)
    for scope, (first, *others) in by_scope.items():
        cases = iter(first.cases)
        sample = list(itertools.islice(cases, _SAMPLE)) if scope and others else []
        width = _SIDE_BY_SIDE if any(_is_long(first.job, case) for case in sample) else 1
        group = [first._replace(cases=itertools.chain(sample, cases)), *others]
        for start in range(0, len(group), width):
            together = group[start : start + width]
            for row in itertools.zip_longest(*(item.cases for item in together)):
                for item, case in zip(together, row, strict=True):
                    if case is not None:
                        yield item, case


def _is_long(job: Job, case: Case) -> bool:
    assert job.subject and job.subject.info.caching
    return can_be_cached(job.subject.info.caching, job.renderer.render(job.bound(case)))
