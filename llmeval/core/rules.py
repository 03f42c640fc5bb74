"""From scores to a try's status, from tries to a case's verdict, and from cases to a run's."""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction

from llmeval.core.errors import ConfigError, shown
from llmeval.core.types import Data, Score, Status, Verdict

_SHARE = re.compile(r"(\d{1,9})\s*(?:/|of|out of)\s*(\d{1,9})|(\d{1,3}(?:\.\d{1,9})?)\s*%")


class Rule(Data, frozen=True):
    """How many must pass: `need` out of `total`, of a case's tries or of a variant's cases."""

    need: int
    total: int

    @classmethod
    def parse(cls, text: str, total: int, where: str = "rule") -> "Rule":
        """Read `majority`, `all`, `any`, `3/5`, `3 of 5` or `80%` as a share, rounded up."""
        words = text.strip().lower()
        if need := {"majority": total // 2 + 1, "all": total, "any": 1}.get(words):
            return cls(need, total)
        if match := _SHARE.fullmatch(words):
            part, whole = (Fraction(match[3]), 100) if match[3] else map(int, match.group(1, 2))
            if 0 < part <= whole:
                return cls(math.ceil(Fraction(part) * total / whole), total)
        raise ConfigError(
            f"{where} is {shown(text)}, but must be majority, all, any, or a share above "
            'nothing and at most everything, such as "3 of 5", "3/5" or "80%".'
        )

    @classmethod
    def at_least(cls, share: float, total: int) -> "Rule":
        """The rule that needs a share of `total`, rounded up exactly: 0.07 of 100 is 7."""
        return cls(math.ceil(Fraction(str(share)) * total), total)

    def verdict(self, passes: int, fails: int) -> Verdict:
        """The verdict so far. It is inconclusive if errors or missing tries could change it."""
        if passes >= self.need:
            return "pass"
        return "fail" if self.total - fails < self.need else "inconclusive"

    def to_settle(self, passes: int, fails: int) -> int:
        """The fewest further tries that could settle the verdict."""
        return max(0, min(self.need - passes, self.total - self.need + 1 - fails))


def status_of(scores: Sequence[Score]) -> Status:
    """A try's status. Skipped scores count only where there are no others."""
    found = {score.status for score in scores if not score.skip} or {s.status for s in scores}
    if "fail" in found:
        return "fail"
    if "error" in found:
        return "error"
    return "pass" if "pass" in found else "ungraded"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Fail if any failed, pass if all passed, and otherwise, or with none, inconclusive."""
    found = set(verdicts)
    if "fail" in found:
        return "fail"
    return "pass" if found == {"pass"} else "inconclusive"
