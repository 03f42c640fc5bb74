"""Fills a prompt's messages for one case."""

import functools
import hashlib
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from llmeval.core.errors import ConfigError, shown
from llmeval.core.placeholders import Template, Variables
from llmeval.core.steps import message_calls
from llmeval.core.types import ROW_COLUMNS, Case, Message
from llmeval.core.variants import Prompt
from llmeval.models.requests import IMAGE_TYPES

MAX_IMAGE = 20_000_000  # bytes


class Renderer:
    """Turns a prompt and a case into the messages of the first request.

    Images come only from a message's `images`. A path that a case fills in must lie in the project.
    """

    def __init__(self, prompt: Prompt, root: Path) -> None:
        self._root = root

        def template(text: str, where: str) -> Template:
            return Template(text, where, braces=prompt.braces)

        self._messages = [
            (m.role, template(m.content, m.where), [template(path, m.where) for path in m.images])
            for m in prompt.messages
        ]
        self.has_images = any(message.images for message in prompt.messages)
        self._asks = bool(prompt.messages) and prompt.messages[-1].role != "system"
        self.ends_with_user = bool(prompt.messages) and prompt.messages[-1].role == "user"
        self.code = None if prompt.code is None else template(prompt.code, f"{prompt.where} code")
        templates = [t for _, text, images in self._messages for t in (text, *images)]
        self.variables = Variables([*templates, self.code] if self.code else templates)

    def validate(self, case: Case, *, needs_question: bool) -> None:
        """Raise ConfigError unless the case's messages can be made."""
        self.variables.check(case.input, case.where)
        if self.has_images:
            self.render(case)
        if needs_question and not (self._asks or case.history or case.turns):
            raise ConfigError(
                f'{case.where} has nothing to ask. Give the prompt a user message ("prompt" or '
                '"messages"), or the case "history" or "turns".'
            )

    def render(self, case: Case) -> list[Message]:
        """The first request's messages. History goes before the prompt's last user message."""
        messages: list[Message] = []
        for role, text, images in self._messages:
            message: Message = {"role": role, "content": text.fill(case.input)}
            if images:
                message["images"] = [self._image(path, case.input, case.where) for path in images]
            messages.append(message)
        if case.history:
            place = len(messages) - 1 if self.ends_with_user else len(messages)
            messages[place:place] = case.history
        if case.turns and not (messages and messages[-1]["role"] == "user"):
            messages.append({"role": "user", "content": case.turns[0].user})
        return messages

    def shows(self, case: Case) -> bool:
        """Whether the prompt asks a case's question earlier too, with an assistant's answer."""
        if case.history or case.turns or not self.ends_with_user or self._messages[-1][2]:
            return False
        if not case.input.keys() >= self.variables.names:  # which validation reports
            return False
        *earlier, (_, question) = (
            (role, folded(text.fill(case.input))) for role, text, _ in self._messages
        )
        return any(
            asked == ("user", question) and role == "assistant"
            for asked, (role, _) in itertools.pairwise(earlier)
        )

    def without_answer(self, case: Case, *, reads_case: bool) -> Case:
        """The case, with an assistant's answer that ends its history made its expectation.

        The answer stays in the history if a question follows it, in the prompt or in a turn. It
        also stays if the subject `reads_case`, and the case has variables or a recorded reply.
        """
        history = list(case.history)
        if not history or history[-1]["role"] != "assistant" or self.ends_with_user or case.turns:
            return case
        if reads_case and (case.outputs or case.input.keys() - ROW_COLUMNS):
            return case
        if not any(message["role"] == "user" for message in history):  # only a greeting
            return case
        expected = _expectation(history[-1]) if case.expected is UNSET else case.expected
        while history[-1]["role"] == "assistant":
            history.pop()
        return replace(case, history=tuple(history), expected=expected)

    def opens_with_turn(self, case: Case) -> bool:
        """Whether `render` uses the first scripted turn, as no other question comes before it."""
        if self.ends_with_user:
            return False
        return not case.history or case.history[-1]["role"] != "user"

    def _image(self, template: Template, values: Mapping[str, Any], where: str) -> dict[str, str]:
        name = template.fill(values)
        try:
            path = (self._root / name).resolve()
            status = path.stat()
        except (OSError, ValueError):
            problem = "does not exist"
        else:
            if template.names and not path.is_relative_to(self._root):
                problem = "is outside the project's folder"
            elif path.suffix.lower() not in IMAGE_TYPES or not path.is_file():
                problem = f"is not one of {', '.join(IMAGE_TYPES)}"
            elif status.st_size > MAX_IMAGE:
                problem = f"is larger than {MAX_IMAGE // 10**6} MB"
            else:
                return {"file": name, "sha256": _sha256(path, status.st_mtime_ns, status.st_size)}
        raise ConfigError(f"{where}: the image {shown(name)} for {template.where} {problem}.")


def folded(text: str) -> str:
    """Text without the differences in case and spacing that do not make it another question."""
    return " ".join(text.casefold().split())


def _expectation(answer: Message) -> Any:
    """An assistant's text, or its calls in the form that the `tool_calls` check expects."""
    calls = [{"name": call.name, "arguments": call.arguments} for call in message_calls(answer)]
    return calls or answer["content"]


@functools.lru_cache(maxsize=4096)
def _sha256(path: Path, *_version: int) -> str:
    """A file's hash. `_version` is only there so that an edit misses the cache."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
