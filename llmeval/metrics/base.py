"""What a metric is given, and what it gives back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import UNSET, Struct

from llmeval.core.settings import Settings
from llmeval.core.types import Case, Data, Message, Reply, Score, Usage, prompt_text
from llmeval.judges import JudgeModels
from llmeval.models import Model, ModelClient


class Sample(Struct, frozen=True, gc=False):
    """One reply with everything around it: the one argument of a Python metric."""

    prompt_name: str
    messages: list[Message]
    response: str
    """The answer without any reasoning; structured output is rewritten in its `format`."""
    case: Case
    """With the shared variables in its input."""
    reply: Reply
    data: Any = None
    """The parsed reply, under `structured_output`."""

    @property
    def prompt(self) -> str:
        """The messages as one text."""
        return prompt_text(self.messages)

    @property
    def input(self) -> dict[str, Any]:
        return self.case.input

    @property
    def expected(self) -> Any:
        """None if the case has no expectation."""
        return None if self.case.expected is UNSET else self.case.expected


class Grade(Data, frozen=True):
    """What a Python metric returns when a bool is too little.

    It passes by `passed`, or else by the metric's `pass_at`; with neither it is only shown.

    >>> Grade(4, min=1, max=5, reasoning="One typo.", passed=True).value
    4
    """

    value: Any
    passed: bool | None = None
    reasoning: str = ""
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
