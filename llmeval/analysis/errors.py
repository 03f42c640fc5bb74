"""Groups the tries that ended in an error by their cause."""

import re

from llmeval.analysis.summary import Cause
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Entry

MOST_CAUSES = 50  # for each variant
_EXAMPLES = 5
_OTHERS = "Other causes, too many to list. The export has each try's own."
_PARTICULARS = re.compile(
    r"""
    \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b                   # a UUID
    | \b(?:request|req|trace|correlation|ray)[\ _-]?id\W{1,4}[\w.:/+=-]+  # an id that says so
    | \b(?:req|chatcmpl|resp|msg|gen)[_-][a-z_-]*\d[\w-]*              # an id with a known start
    | \b(?=[a-z]*\d)[a-z0-9]{16,}\b | \b0x[0-9a-f]{6,}\b              # a long code, an address
    | \b\d{4}-\d\d-\d\d[T\ ]\d\d:\d\d[\d:.]*                            # a time
    | \b(?:again|retry)\ (?:in|after)\ [\d.hms]+                       # a wait
    """,
    re.IGNORECASE | re.VERBOSE,
)


def without_particulars(message: str) -> str:
    """A message without what differs from request to request, such as an id or a time.

    >>> without_particulars("HTTP 500: sorry (req_7f3a9c)")
    'HTTP 500: sorry (*)'
    """
    return _PARTICULARS.sub("*", message)


class _Found:
    def __init__(self, message: str) -> None:
        self.message, self.tries = message, 0
        self.variants: dict[str, None] = {}
        self.cases: dict[str, None] = {}


class CauseTally:
    """Counts errors by their cause. It takes the entries of one variant after another."""

    def __init__(self) -> None:
        self._found: dict[str, _Found] = {}
        self._counts: dict[str, int] = {}

    def add(self, variant: VariantInfo, entry: Entry) -> None:
        for attempt in entry.tries:
            if attempt.status == "error":
                found = self._cause(variant.label, attempt.error or "No cause was recorded.")
                found.tries += 1
                found.variants[variant.label] = None
                if len(found.cases) < _EXAMPLES:
                    found.cases[entry.case.label] = None

    def _cause(self, variant: str, message: str) -> _Found:
        if (key := without_particulars(message)) not in self._found:
            self._counts[variant] = self._counts.get(variant, 0) + 1
            if self._counts[variant] > MOST_CAUSES:
                key = message = _OTHERS
        if key not in self._found:
            self._found[key] = _Found(message)
        return self._found[key]

    def result(self) -> list[Cause]:
        """The most frequent first."""
        ordered = sorted(self._found.values(), key=lambda found: -found.tries)
        return [Cause(f.message, f.tries, list(f.variants), list(f.cases)) for f in ordered]
