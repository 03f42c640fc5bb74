"""Applications written in Python: the user's own function, or a prompt's `code`."""

import ast
import asyncio
import copy
import re
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from llmeval import usercode
from llmeval.core import keys
from llmeval.core.errors import LlmevalError, ModelError, UserCodeError
from llmeval.core.jsontext import as_text
from llmeval.core.placeholders import Template
from llmeval.core.settings import ModelSettings
from llmeval.core.types import Case, Data, Message, Reply, prompt_text
from llmeval.models import catalog
from llmeval.models.applications.reporting import reported_reply
from llmeval.models.applications.traced import priced
from llmeval.models.base import ModelInfo, Request
from llmeval.models.requests import Parameters
from llmeval.tracing import hooks
from llmeval.tracing.collector import attach_trace, with_trace
from llmeval.tracing.recording import recording

THREADS = 16


class Call(Data, frozen=True, kw_only=True):
    """What an application's function is given for one reply. It may change its copy freely.

    The function returns or yields text. Or it returns data, which becomes JSON, or a `Reply`, to
    report its usage, steps, context or state.

    >>> import llmeval
    >>> def shout(call: llmeval.Call) -> str:
    ...     return call.input["word"].upper()
    >>> results = llmeval.run_experiment(
    ...     models=shout, prompts="<<word>>", dataset=[{"word": "hi"}], n_tries=1
    ... )
    >>> [result.response for result in results]
    ['HI']
    """

    input: dict[str, Any]
    """The case's variables and the shared ones. Empty for a judge."""
    messages: list[Message]
    case: Case
    settings: ModelSettings
    """This variant's, such as `settings.temperature` and `settings.extra`."""
    number: int
    """Which try of the case this is, from 1."""
    session: str = ""
    """An id that is the same for all turns of one try, and for no other try."""

    @property
    def prompt(self) -> str:
        """The messages as one text."""
        return prompt_text(self.messages)


class Application:
    """A function of a `Call`, sync or async, as a model. `code` is the hash of its source."""

    group = 1
    loaded = True
    slots: int | None = THREADS

    def __init__(
        self, function: usercode.UserFunction, settings: ModelSettings, code: str, instance: int = 0
    ) -> None:
        hooks.install()
        self._function, self.settings = function, settings
        self.files: Sequence[usercode.FileChange] = function.files
        parameters = Parameters.of(settings).hashed_form()
        self.info = ModelInfo(
            name=settings.model,
            kind="application",
            endpoint=settings.model,
            identity=keys.application_key(settings.model, code, parameters),
            rates=catalog.rates(settings, settings.model, {}),
            instance=instance,
        )

    def load(self) -> None:
        pass

    async def generate(self, request: Request) -> list[Reply]:
        started = time.perf_counter()
        try:
            with recording() as spans:
                result = await self._result(request)
            latency = round(time.perf_counter() - started, 6)
            reply = reported_reply(result, request.messages, self.info.rates, latency)
        except (ModelError, asyncio.CancelledError) as error:
            if trace := spans.trace():
                attach_trace(error, priced(trace, self.settings))
            raise
        trace = spans.trace()
        return [with_trace(reply, priced(trace, self.settings)) if trace else reply]

    async def _result(self, request: Request) -> Any:
        """What the function returns, with a stream read to its end."""
        timeout = self.settings.timeout
        what = f'The application "{self.settings.model}"'
        try:
            result = await self._function(self._call(request), timeout, what)
            if isinstance(result, Iterator | AsyncIterator):  # a stream of text
                join = "".join if isinstance(result, Iterator) else _joined
                result = await self._function.call_other(join, result, timeout, what)
        except ModelError:
            raise
        except LlmevalError as error:
            raise ModelError(str(error)) from None
        if result is None:
            raise ModelError("the function returned None. Return text, data or a Reply.")
        return result

    def _call(self, request: Request) -> Call:
        case, settings = request.case or Case(), self.settings
        if settings.seed is not None:
            settings = replace(settings, seed=settings.seed + request.number - 1)
        return Call(
            input=case.input,
            messages=request.messages,
            case=case,
            settings=settings,
            number=request.number,
            session=request.session,
        )


async def _joined(pieces: AsyncIterator[str]) -> str:
    return "".join([piece async for piece in pieces])


class PromptCode:
    """A prompt's `code`, which sets `output`. Values reach it as data, never as source."""

    _MARK = re.compile(r"llmeval_value_(\d+)_")

    def __init__(self, template: Template, root: Path) -> None:
        self._names = sorted(template.names)
        marks = {name: f"llmeval_value_{index}_" for index, name in enumerate(self._names)}
        self._marks = marks
        self.snippet = usercode.Snippet(template.fill(marks), root, template.where)

    def __call__(self, call: Call) -> Any:
        tree = copy.deepcopy(self.snippet.tree)
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                node.value = self._MARK.sub(
                    lambda mark: as_text(call.input[self._names[int(mark[1])]]), node.value
                )
        values = {mark: call.input[name] for name, mark in self._marks.items()}
        names = self.snippet({"input": call.input, **call.input, **values}, tree)
        if "output" not in names:
            raise UserCodeError(f'{self.snippet.where} must set "output".')
        return getattr(names["output"], "content", names["output"])
