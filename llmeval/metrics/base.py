"""What a metric is given, and what it gives back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import UNSET

from llmeval.core.settings import Settings
from llmeval.core.types import Case, Data, Message, Score, Usage
from llmeval.judges import JudgeModels
from llmeval.metrics.samples import Sample
from llmeval.models import Model, ModelClient
from llmeval.usercode import FileChange


class Grade(Data, frozen=True):
    """What a Python metric returns when a bool is too little.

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
    """It runs none of the user's code, waits for nothing, and always ends."""
    runs_user_code = False
    decides = True
    """False if it is known beforehand to give a value with no pass or fail."""
    identity: Any = None
    """What its scores depend on besides its written form, such as a file's source."""
    models: Sequence[Model] = ()
    variables: Collection[str] = ()
    """The names that its placeholders take from each case."""
    files: Sequence[FileChange] = ()
    """The data files that its code has read so far."""
    reads_steps = False
    """It is about what the subject did, and not about what it said."""
    every_reply = False
    """It is applied to each reply of a conversation, and not to the last alone."""

    def validate(self, case: Case) -> None:
        """Raise ConfigError if this case cannot be scored."""

    def expects_empty(self, case: Case) -> bool:
        """Whether its own value asks for an empty reply."""
        return False

    def unasked(self) -> Score:
        """The score that a metric with `models` gives an empty reply, without calling them."""
        return Score(self.name, "fail" if self.decides else "ungraded")

    def requests(self, sample: Sample) -> list[tuple[Model, list[Message]]]:
        """The calls that scoring would make, as far as they are known."""
        return []

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        """Raising anything makes the score an error."""
        raise NotImplementedError


class Context(Data, frozen=True):
    """What building a variant's metrics needs."""

    root: Path
    settings: Settings
    judges: JudgeModels
    reviewer: "Callable[[Mapping[str, Any], Context, str], Metric] | None" = None
    """Builds `judge: {like: NAME}`, which needs the store, from its options and its place."""
    has_images: bool = False
    """The prompt has images, so its judges must be able to see."""


def variables(case: Case) -> dict[str, Any]:
    """What a metric's own placeholders can name."""
    return case.input if case.expected is UNSET else case.input | {"expected": case.expected}
