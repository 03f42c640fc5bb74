"""Subjects that are not chat APIs: the user's own function, a prompt's code, recorded replies."""

import ast
import copy
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from llmeval import usercode
from llmeval.core.errors import LlmevalError, ModelError, UserCodeError
from llmeval.core.jsontext import as_text, digest, plain
from llmeval.core.placeholders import Template
from llmeval.core.settings import ModelSettings
from llmeval.core.types import Case, Data, Message, Reply, prompt_text
from llmeval.core.yamltext import as_typed
from llmeval.models import catalog, requests
from llmeval.models.base import ModelInfo, Request
from llmeval.models.replies import answered

THREADS = 16


class Call(Data, frozen=True, kw_only=True):
    """What the user's function gets for one try.

    It returns or yields text. Or it returns data, which becomes JSON, or a `Reply` to add usage,
    cost or tool calls.
    """

    input: dict[str, Any]
    """The case's variables and the shared ones. Empty for a judge."""
    messages: list[Message]
    case: Case
    settings: ModelSettings
    """This variant's, such as `settings.temperature` and `settings.extra`."""
    number: int

    @property
    def prompt(self) -> str:
        """The messages as one text."""
        return prompt_text(self.messages)


class Application:
    """A function of a `Call`, sync or async."""

    group = 1
    loaded = True
    slots: int | None = THREADS

    def __init__(self, function: Callable[[Call], Any], settings: ModelSettings, code: str) -> None:
        self._function, self.settings = function, settings
        self.info = ModelInfo(
            name=settings.model,
            endpoint=settings.model,
            identity=digest((settings.model, code, requests.parameters(settings))),
            rates=catalog.rates(settings, settings.model, {}),
            reads_case=True,
            instance=id(function),
        )

    def load(self) -> None:
        pass

    async def generate(self, request: Request) -> list[Reply]:
        case = request.case or Case()
        call = Call(  # with copies, so that a function that changes them affects no other try
            input=as_typed(case.input),
            messages=as_typed(request.messages),
            case=case,
            settings=self.settings,
            number=request.number,
        )
        if self.settings.seed is not None:
            seed = self.settings.seed + request.number - 1
            call = replace(call, settings=replace(self.settings, seed=seed))
        started = time.perf_counter()
        try:
            result = await usercode.call(self._function, call, self.settings.timeout)
            if isinstance(result, Iterator | AsyncIterator):  # a stream of text
                join = "".join if isinstance(result, Iterator) else _joined
                result = await usercode.call(join, result, self.settings.timeout)
        except ModelError:
            raise
        except LlmevalError as error:
            raise ModelError(str(error)) from None
        return [self._reply(result, round(time.perf_counter() - started, 6))]

    def _reply(self, result: Any, latency: float) -> Reply:
        if result is None:
            raise ModelError("the function returned None. Return text, data or a Reply.")
        try:
            if isinstance(result, Reply):
                fields = plain(result, strict=True)
                reply = msgspec.convert(fields | {"text": as_text(fields.get("text", ""))}, Reply)
            else:
                reply = Reply(
                    str(result) if isinstance(result, str) else as_text(plain(result, strict=True))
                )
        except (TypeError, ValueError, RecursionError) as error:
            raise ModelError(f"the function's result cannot be stored: {error}.") from None
        rates, cost = self.info.rates, reply.cost
        return replace(
            answered(reply),
            latency=latency if reply.latency is None else reply.latency,
            cost=rates.cost(reply.usage) if cost is None and rates and reply.usage else cost,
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


class Recorded:
    """Gives each case's own `output`."""

    group = 1
    loaded = True
    slots: int | None = 1024
    info = ModelInfo(
        name="recorded", endpoint="recorded", identity="", rates=catalog.FREE, reads_case=True
    )

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings

    def load(self) -> None:
        pass

    async def generate(self, request: Request) -> list[Reply]:
        if not request.case or not request.case.outputs:
            raise ModelError('"recorded" only replays a case\'s "output".', "fatal")
        return [answered(Reply(request.case.outputs[request.number - 1], cost=0.0))]
