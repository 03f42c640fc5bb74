"""One cell of a sweep as the engine gets it: plain data, whether from YAML or from Python."""

from typing import Annotated, Any

from llmeval.core.parse import about
from llmeval.core.settings import Options, Settings
from llmeval.core.types import Data, Message


class MessageTemplate(Data, frozen=True):
    """A prompt's message before its placeholders are filled."""

    role: str
    content: str
    where: str
    images: tuple[str, ...] = ()

    def as_written(self) -> Message:
        """Its keys as a prompt's file has them."""
        message: Message = {"role": self.role, "content": self.content}
        if self.images:
            message["images"] = list(self.images)
        return message


class Prompt(Data, frozen=True):
    """A prompt's messages, or the `code` that takes a model's place.

    `braces` is true if its file lists `variables`, which makes `{name}` a placeholder too.
    """

    name: str
    where: str
    messages: tuple[MessageTemplate, ...] = ()
    braces: bool = False
    code: str | None = None
    notices: tuple[str, ...] = ()
    """What the user should know about how it was read."""


class Rollup(Options, frozen=True, kw_only=True):
    """A rule written in Python."""

    name: str = "metrics_rollup"
    code: Annotated[
        str, about("Sees num_passes, num_fails, num_skip_passes, num_skip_fails; sets result.")
    ]


class Tests(Data, frozen=True):
    """A prompt's metrics and inline cases, as they were written, with their places."""

    where: str
    metrics: tuple[Any, ...] = ()
    metrics_where: str = "metrics"
    references: Any = ()
    references_where: str = "references"
    skip: bool = False
    rollup: Rollup | None = None
    from_python: bool = False
    """In an experiment, cases may be flat rows, and a metric need not pass or fail."""


class Variant(Data, frozen=True, kw_only=True):
    """A prompt, its tests and one set of settings."""

    label: str
    prompt: Prompt
    tests: Tests
    settings: Settings
    places: dict[str, str] = {}
    """Where each setting was given, as errors name it."""
    swept_vars: dict[str, Any] = {}
    """Shared variables that an override set. These alone outrank a case's own."""
    params_name: str | None = None
    dataset_name: str | None = None
    overrides: tuple[str, ...] = ()

    def place(self, setting: str) -> str:
        """Such as `llmeval.yaml: model`."""
        return f"{self.places.get(setting.partition('.')[0], 'settings:')} {setting}"
