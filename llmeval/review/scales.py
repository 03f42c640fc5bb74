"""The scales that people score on: whole numbers from a worst to a best, or pass and fail."""

import math
import re
import unicodedata
from typing import Self

from llmeval.core.errors import ConfigError, shown
from llmeval.core.types import Data

_RANGE = re.compile(r"(-?\d{1,9})\s*(?:-|–|to|\.\.)\s*(-?\d{1,9})")
# A comma before three digits could separate thousands, so it is not read as a decimal point.
_NUMBER = r"[-+]?\d+(?:\.\d*|,\d\d?)?(?:e[-+]?\d+)?|\.\d+"
_SCORE = re.compile(rf"({_NUMBER})(?:\s*(?:/|of|out of)\s*(\d+))?")
VERDICTS = {
    **dict.fromkeys(("pass", "passed", "true", "yes", "y"), 1),
    **dict.fromkeys(("fail", "failed", "false", "no", "n"), 0),
}


class ReviewScale(Data, frozen=True):
    """Whole numbers from `min`, the worst, to `max`. Pass/fail is 0 to 1, and `binary`."""

    min: int
    max: int
    binary: bool = False

    @classmethod
    def parse(cls, text: str, where: str = "--scale") -> Self:
        """Read `pass/fail`, `1-5` or `-2 to 2`."""
        words = text.strip().lower()
        if re.fullmatch(r"pass\W*fail|binary", words):
            return cls(0, 1, binary=True)
        if (match := _RANGE.fullmatch(words)) and int(match[1]) < int(match[2]):
            return cls(int(match[1]), int(match[2]))
        raise ConfigError(
            f"{where} is {shown(text)}, but must be pass/fail, or the worst and the best score, "
            'as in "1-5" or "0 to 100".'
        )

    @staticmethod
    def can_span(low: float, high: float) -> bool:
        """Whether a metric's scale can be a reviewer's too."""
        return all(end % 1 == 0 and abs(end) < 10**9 for end in (low, high))

    @property
    def name(self) -> str:
        """`pass/fail` or `1 to 5`. A spreadsheet would turn `1-5` into a date."""
        return "pass/fail" if self.binary else f"{self.min} to {self.max}"

    @property
    def span(self) -> int:
        return self.max - self.min

    def read(self, text: str, where: str) -> float:
        """A score as someone typed it: `4`, `3,5`, `4/5`, `PASS`."""
        words = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")
        if self.binary and words in VERDICTS:
            return VERDICTS[words]
        if (match := _SCORE.fullmatch(words)) and match[2] in (None, str(self.max)):
            score = float(match[1].replace(",", "."))
            if score in (0, 1) if self.binary else self.min <= score <= self.max:
                return score
        wanted = "pass or fail" if self.binary else f"a number from {self.name}"
        raise ConfigError(
            f'{where} is {shown(text)}, but must be {wanted}. Correct it, or give "--scale".'
        )

    def check_threshold(self, pass_at: float, where: str) -> None:
        """Refuse a lowest passing score that every score reaches, or none."""
        if not self.min < pass_at <= self.max:
            raise ConfigError(
                f"{where} is {pass_at:g}, but must be above {self.min} and at most {self.max}, "
                f"as the reviews are on the scale {self.name}."
            )

    def nearest(self, value: float) -> int:
        """The score on this scale that is closest to a value. A half goes up."""
        return min(self.max, max(self.min, math.floor(value + 0.5)))

    def label(self, score: float) -> str:
        """A score as people write it."""
        if self.binary and score in (0, 1):
            return "pass" if score else "fail"
        return f"{score:.15g}"
