"""The interface of all metrics, and what is needed to build one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import UNSET

from llmeval.core.settings import Settings
from llmeval.core.types import Case, Data, Message, Score, Usage
from llmeval.judges import JudgeModels
from llmeval.metrics.samples import Sample
from llmeval.models import Model, ModelClient
from llmeval.usercode import FileChange

Evidence = Literal["context", "steps", "state"]
"""What a subject may report besides its reply."""


class ToolFilter(NamedTuple):
    """The patterns at `where`, which choose among the tools that the cases expect."""

    patterns: Sequence[str]
    expected: Sequence[str]
    """The tools that one case expects."""
    where: str


class Grade(Data, frozen=True):
    """A Python metric's result, with a value, a reason or a range besides the pass or fail.

    It passes by `passed`, or else by the metric's `pass_at`; with neither it is only shown.

    >>> Grade(4, min=1, max=5, reasoning="One typo.", passed=True).value
    4
    """

    value: Any
    passed: bool | None = None
    reasoning: str | None = ""
    min: float | None = None
    max: float | None = None
    usage: Usage | None = None
    cost: float | None = None


class Metric:
    """The base of all metrics. `registry.build` gives each its name and `skip`."""

    name = ""
    skip = False
    instant = False
    """Whether it can run before the reply is stored: it waits for nothing, and cannot hang."""
    runs_user_code = False
    decides = True
    """False if it is known beforehand to give a value with no pass or fail."""
    identity: Any = None
    """What its scores depend on besides its options, such as the hash of its code or model."""
    models: Sequence[Model] = ()
    variables: Collection[str] = ()
    """The names that its placeholders take from each case."""
    files: Sequence[FileChange] = ()
    """The data files that its code has read so far."""
    reads_latency = False
    calibrates = False
    """It makes calls of its own to learn from, before it can score."""
    reads_steps = False
    """Whether it grades what the subject did, such as its steps, and not the reply's text."""
    spans_turns = False
    """Whether it sees a whole conversation at once, so `not` need not apply it to each reply."""
    searches_text = False
    """Whether it looks for something in any text, so `not` applies it to a tool loop's asides."""
    every_reply = False
    """It is applied to each reply of a conversation, and not to the last alone."""

    def validate(self, case: Case) -> None:
        """Raise ConfigError if this case cannot be scored."""

    def needs(self, case: Case) -> Evidence | None:
        """What the subject must report for this case, or the score is an error."""
        return None

    def tool_filter(self, case: Case) -> ToolFilter | None:
        """How it leaves out some of the calls that this case expects, if it does."""
        return None

    def expects_empty(self, case: Case) -> bool:
        """Whether its own value asks for an empty reply."""
        return False

    def about_part(self, sample: Sample) -> Sample:
        """Under `of`, the sample with its `data` put where this metric looks. Raises ValueError."""
        return sample

    def unasked(self) -> Score:
        """Its lowest score, for a reply that has nothing to grade. No model is called."""
        return Score(self.name, "fail" if self.decides else "ungraded")

    def requests(self, sample: Sample) -> list[tuple[Model, list[Message]]]:
        """The calls that scoring would make, as far as they are known."""
        return []

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        """Grade a reply. `Ungradable` fails it, and any other exception makes it an error."""
        raise NotImplementedError


class Wrapper(Metric):
    """A metric that wraps another, and inherits its properties."""

    def __init__(self, inner: Metric) -> None:
        self.inner, self.name, self.skip = inner, inner.name, inner.skip
        self.instant, self.decides = inner.instant, inner.decides
        self.runs_user_code, self.files = inner.runs_user_code, inner.files
        self.identity, self.models, self.variables = inner.identity, inner.models, inner.variables
        self.reads_steps, self.spans_turns = inner.reads_steps, inner.spans_turns
        self.reads_latency, self.calibrates = inner.reads_latency, inner.calibrates

    def validate(self, case: Case) -> None:
        self.inner.validate(case)

    def needs(self, case: Case) -> Evidence | None:
        return self.inner.needs(case)

    def tool_filter(self, case: Case) -> ToolFilter | None:
        return self.inner.tool_filter(case)

    def requests(self, sample: Sample) -> list[tuple[Model, list[Message]]]:
        return self.inner.requests(sample)


class Ungradable(Exception):
    """The reply lacks what a metric is about. That is a failure, under `not` as well."""


class Context(Data, frozen=True):
    """What building a variant's metrics needs."""

    root: Path
    settings: Settings
    judges: JudgeModels
    reviewer: "Callable[[Mapping[str, Any], Context, str], Metric] | None" = None
    """Builds `judge: {like: NAME}`, which needs the store, from its options and its place."""
    has_images: bool = False
    """The prompt has images, so its judges must be able to see."""
    may_retrieve: Callable[[], bool] = lambda: True
    """Whether the subject can report documents: it is an application, or recorded replies."""


def variables(case: Case) -> dict[str, Any]:
    """The values for a metric's placeholders: the case's variables, and `expected`."""
    return case.input if case.expected is UNSET else case.input | {"expected": case.expected}
