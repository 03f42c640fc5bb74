"""Built-in limits on a reply's length, latency and cost."""

from typing import Annotated, ClassVar, Literal

from llmeval.core.errors import LlmevalError
from llmeval.core.parse import about
from llmeval.core.transcript import list_cost
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.reading import count_words
from llmeval.metrics.samples import Sample


class _Limit(Check, frozen=True, kw_only=True):
    main: ClassVar[str] = "limit"
    targeted: ClassVar[bool] = False
    lower: ClassVar[bool] = False

    limit: Annotated[float, about("A reply exactly at the limit passes.", ge=0)]

    def measure(self, sample: Sample) -> tuple[float, str]:
        """The amount and its unit. An amount that is not known is an error, never a pass."""
        raise NotImplementedError

    def __call__(self, sample: Sample, target: None) -> CheckResult:
        amount, unit = self.measure(sample)
        passed = amount >= self.limit if self.lower else amount <= self.limit
        unit = unit.removesuffix("s") if amount == 1 else unit
        bound = "minimum" if self.lower else "limit"
        return CheckResult(
            passed, amount, f"{amount:g} {unit}, against a {bound} of {self.limit:g}"
        )


class MaxLength(_Limit, frozen=True, kw_only=True):
    """The reply is at most this long."""

    unit: Literal["characters", "words"] = "characters"

    def measure(self, sample: Sample) -> tuple[float, str]:
        count = count_words if self.unit == "words" else len
        return count(sample.response), self.unit

    def expects_empty(self, target: None) -> bool:
        return self.limit == 0 and not self.lower


class MinLength(MaxLength, frozen=True):
    """The reply is at least this long."""

    reads_one_value: ClassVar[bool] = True
    lower: ClassVar[bool] = True


class MaxLatency(_Limit, frozen=True):
    """The request took at most this many seconds."""

    reads_latency: ClassVar[bool] = True
    reads_steps: ClassVar[bool] = True
    takes_part: ClassVar[bool] = False

    def measure(self, sample: Sample) -> tuple[float, str]:
        if sample.reply.latency is None:
            raise LlmevalError(
                "a reply that was recorded, or came from a batch job, has no latency."
            )
        return sample.reply.latency, "seconds"


class MaxCost(_Limit, frozen=True):
    """The reply would cost at most this many US dollars, without grouping or caching."""

    reads_steps: ClassVar[bool] = True
    takes_part: ClassVar[bool] = False

    def measure(self, sample: Sample) -> tuple[float, str]:
        # A batch job's reply has no latency either, but it has a finish reason and a usage.
        if sample.reply.latency is None and not (sample.reply.finish_reason and sample.reply.usage):
            raise LlmevalError("what a recorded reply cost is not known.")
        if (cost := list_cost(sample.reply)) is None:
            raise LlmevalError('the cost is unknown. It needs usage, and a price in "prices".')
        return cost, "dollars"
