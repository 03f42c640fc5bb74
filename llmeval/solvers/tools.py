"""The tools that llmeval runs for a model: those with `python` or `result`."""

import difflib
import inspect
import json
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from llmeval import usercode
from llmeval.core.errors import ConfigError, LlmevalError, ModelError, UserCodeError, shown
from llmeval.core.jsontext import dumps, plain
from llmeval.core.parse import inside
from llmeval.core.schemas import Schema
from llmeval.core.secrets import redact
from llmeval.core.settings import IMPLEMENTATIONS, Settings, tool_fields, tool_schema
from llmeval.core.types import Case, Step, ToolCall
from llmeval.models import Models

CONTEXT = "call"
"""The parameter in which a Python tool gets its `ToolContext`."""


class ToolContext(Struct, kw_only=True):
    """What a Python tool gets in its parameter `call`, if it has one.

    `state` starts empty in each try, is shared by all its tools, and ends up as `sample.state`.
    It is stored after each call and comes back on `--resume`, so it must hold only JSON's types.

    >>> def add_to_cart(item: str, call: ToolContext) -> int:
    ...     call.state.setdefault("cart", []).append(item)
    ...     return len(call.state["cart"])
    >>> add_to_cart("tea", ToolContext())
    1
    """

    state: dict[str, Any] = {}
    case: Case = Case()
    """As the subject gets it, with the shared variables in its input."""
    number: int = 1
    """Which try of the case this is, from 1."""
    session: str = ""
    """An id that is the same for all calls of one try, also once it is resumed."""

    @property
    def input(self) -> dict[str, Any]:
        """The case's variables and the shared ones."""
        return self.case.input


class _Refused(Exception):
    """A call failed in a way that the model should hear of, and may put right."""


class _PythonTool:
    """One of the user's functions, called with a model's arguments as keywords."""

    def __init__(self, target: Any, schema: Mapping[str, Any], root: Path, where: str) -> None:
        self.function = usercode.KeywordFunction(target, root, inside(where, "python"))
        parameters = self.function.signature.parameters
        listed = schema.get("properties") or {}
        self.takes_context = CONTEXT in parameters and CONTEXT not in listed
        own = {CONTEXT: None} if self.takes_context else {}
        # With a schema that lists nothing, only the calls themselves can be checked.
        if listed or not schema:
            try:
                self.function.signature.bind(**dict.fromkeys(listed), **own)
            except TypeError as error:
                raise ConfigError(
                    f'{where}: its "parameters" do not fit its function: {error}. '
                    "List the same names in both."
                ) from None

    async def run(self, call: ToolCall, context: ToolContext, timeout: float) -> Any:
        keywords = usercode.copied(call.arguments)
        if self.takes_context:
            if CONTEXT in keywords:
                raise _Refused(f"bad arguments: got an unexpected keyword argument '{CONTEXT}'")
            keywords[CONTEXT] = context
        try:
            self.function.signature.bind(**keywords)
        except TypeError as error:
            raise _Refused(f"bad arguments: {error}") from None
        try:
            return await self.function(keywords, timeout, f'The tool "{call.name}"')
        except UserCodeError as error:
            cause = error.__context__
            is_broken = isinstance(error, usercode.Hung) or isinstance(cause, _NO_FAULT_OF_A_CALL)
            if is_broken or not isinstance(cause, Exception):
                raise
            # Without the place in the user's code, which would show the model its source.
            said = redact(str(cause), message=True)
            raise _Refused(f"{type(cause).__name__}: {said}".removesuffix(": ")) from None


_NO_FAULT_OF_A_CALL = ImportError, MemoryError


class Toolbox:
    """A variant's tools, of which at least one is run. Raises ConfigError for a bad one."""

    def __init__(self, settings: Settings, models: Models, where: str) -> None:
        self.step_limit, self._timeout = settings.step_limit, settings.timeout
        self._names: list[str] = []
        self._results: dict[str, Any] = {}
        self._python: dict[str, _PythonTool] = {}
        self._schemas: dict[str, Schema] = {}
        self.targets: dict[str, Any] = {}
        """Each Python tool's function, as it was named."""
        for index, tool in enumerate(settings.tools):
            self._add(tool_fields(tool), models.root, inside(where, index))
        code = {
            name: models.fingerprint(tool.function.source, self.targets[name])
            for name, tool in self._python.items()
        }
        self.identity = self.step_limit, self._results, code
        """Plain data on all that determines what the model gets back, but for the case."""
        self.takes_context = any(tool.takes_context for tool in self._python.values())
        """Whether any tool can read the case and keep a state."""

    @classmethod
    def of(cls, settings: Settings, models: Models, where: str) -> "Toolbox | None":
        """None if no tool is to be run."""
        tools = [tool_fields(tool) for tool in settings.tools]
        for index, tool in enumerate(tools):
            _refuse_misspelt(tool, inside(where, index))
        is_run = any(key in tool for tool in tools for key in IMPLEMENTATIONS)
        return cls(settings, models, where) if is_run else None

    def _add(self, tool: Mapping[str, Any], root: Path, where: str) -> None:
        name, ways = tool.get("name"), [key for key in IMPLEMENTATIONS if key in tool]
        if name in self._names:
            raise ConfigError(f"{where} is a second tool named {shown(name)}. Rename it.")
        if isinstance(name, str):
            self._names.append(name)
        if not ways:
            return
        if not isinstance(name, str):
            raise ConfigError(f'{where} has "{ways[0]}", so it needs a "name".')
        if len(ways) > 1:
            raise ConfigError(f'{where} has both "python" and "result". Keep one.')
        key, schema = tool_schema(tool)
        if not isinstance(schema, dict):
            raise ConfigError(
                f"{inside(where, key)} must be a JSON Schema, such as {{type: object}}."
            )
        if key:
            self._schemas[name] = Schema(schema, inside(where, key))
        if "python" in tool:
            self._python[name] = _PythonTool(tool["python"], schema, root, where)
            self.targets[name] = tool["python"]
        else:
            self._results[name] = _as_stored(tool["result"])

    @property
    def files(self) -> list[Sequence[usercode.FileChange]]:
        """Each Python tool's log of the data files that it has read."""
        return [tool.function.files for tool in self._python.values()]

    def keeps_in_memory(self, name: str, session: str) -> bool:
        """Whether a Python tool has filed something under a session that a kill would lose."""
        tool = self._python[name]
        return tool.takes_context and tool.function.has_global_entry(session)

    def answers(self, name: str) -> bool:
        """Whether a call gets a result or an error. False for a tool that is only checked."""
        return name in self._python or name in self._results or name not in self._names

    async def run(self, call: ToolCall, context: ToolContext) -> Step:
        """The call as a step. Raises ModelError for a fault that is not the model's to mend."""
        result = error = None
        started = time.perf_counter()
        try:
            self._check(call)
            if tool := self._python.get(call.name):
                result = _as_stored(await tool.run(call, context, self._timeout))
            else:
                result = self._results[call.name]
        except _Refused as refused:
            error = str(refused)
        except LlmevalError as fault:
            raise ModelError(f'the tool "{call.name}": {fault}') from None
        except (TypeError, ValueError, RecursionError) as fault:
            raise ModelError(f'the tool "{call.name}" must return text or data: {fault}') from None
        latency = round(time.perf_counter() - started, 6) if call.name in self._python else None
        return Step("tool", call.name, "", call.arguments, result, error, latency=latency)

    def _check(self, call: ToolCall) -> None:
        if call.name not in self._names:
            known = ", ".join(self._names)
            raise _Refused(f"there is no tool {shown(call.name)}. The tools are: {known}")
        if not isinstance(call.arguments, dict):
            raise _Refused(f"bad arguments: {shown(call.arguments)} is not a JSON object")
        if (schema := self._schemas.get(call.name)) and (problem := schema.problem(call.arguments)):
            raise _Refused(f"bad arguments: {problem}")


def _refuse_misspelt(tool: Mapping[str, Any], where: str) -> None:
    """A tool with `pyhton` would never be run, and nothing would say so."""
    for key in tool.keys() - IMPLEMENTATIONS:
        if close := difflib.get_close_matches(str(key).lower(), IMPLEMENTATIONS, 1, cutoff=0.8):
            raise ConfigError(f'{where} has an unknown key "{key}". Did you mean "{close[0]}"?')


def _as_stored(result: Any) -> Any:
    """A result as a resumed try would read it back. None would mean that the tool never ran."""
    if type(result) in (str, int, bool):
        return result
    if inspect.isgenerator(result):
        raise TypeError("it is a generator")
    data = json.loads(dumps(plain(result, strict=True)))
    return "null" if data is None else data


def kept_state(state: Any, tool: str) -> dict[str, Any]:
    """A copy of what a tool left in `call.state`. Raises ModelError unless it can be stored."""
    try:
        copy = json.loads(dumps(state))
    except (TypeError, ValueError, RecursionError):
        copy = None
    if not isinstance(copy, dict) or copy != state:
        raise ModelError(
            f'the tool "{tool}" left something in call.state that cannot be stored. Keep to text, '
            "numbers, booleans, None, lists, and dicts whose keys are text"
        )
    return copy
