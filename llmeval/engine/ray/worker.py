"""The Ray actor. Tasks reach it in batches through `receive`, and leave through `collect`."""

import asyncio
import itertools
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from llmeval import usercode
from llmeval.core import __version__
from llmeval.core.errors import LlmevalError
from llmeval.core.types import Message, Reply
from llmeval.core.variants import Variant
from llmeval.engine.context import RunContext, user_code
from llmeval.engine.grader import Grader
from llmeval.engine.job import GradingJob, Job
from llmeval.models import Model, Models


class Task(NamedTuple):
    """Asks for `method(argument)` of a metric or model, which `remake` builds once per `target`."""

    id: int
    target: int
    method: str
    remake: Callable[[Any], Any]
    variant: Variant
    argument: Any


class Question(NamedTuple):
    """A model call that the user's code in a task wants the driver to make."""

    id: int
    task: int
    settings: Any
    optional: tuple[str, ...]
    messages: list[Message]
    usable: Callable[[Reply], bool] | None


class TaskResult(NamedTuple):
    """Answers a task or a question: a value, or an LlmevalError to raise."""

    id: int
    value: Any


async def value_of(future: "asyncio.Future[Any]") -> Any:
    """Wait for the value of a `TaskResult`, and raise it if it is an error."""
    if isinstance(value := await future, LlmevalError):
        raise value
    return value


class Worker:
    """Runs the engine's own metrics and models, in its copy of the project."""

    def __init__(self) -> None:
        self._outbox: list[Question | TaskResult] = []
        self._filled = asyncio.Event()
        self._jobs: dict[str, Job] = {}
        self._targets: dict[int, Any] = {}
        self._files_told = Counter[int]()
        self._questions: dict[int, asyncio.Future[Any]] = {}
        self._ids = itertools.count()
        self._running: set[asyncio.Task[None]] = set()

    async def start(self, root: Path | None, environment: dict[str, str]) -> tuple[str, str]:
        """Returns its node's id and its version. With no `root`, it uses the shipped folder."""
        import ray

        os.environ.update(environment | dict(os.environ))
        os.chdir(root or ".")
        self._models = Models(Path.cwd())
        return ray.get_runtime_context().get_node_id(), __version__

    async def receive(self, batch: list[Task | TaskResult]) -> None:
        for item in batch:
            if isinstance(item, Task):
                self._running.add(running := asyncio.create_task(self._work(item)))
                running.add_done_callback(self._running.discard)
            elif not (question := self._questions.pop(item.id)).done():
                question.set_result(item.value)

    async def collect(self) -> list[Question | TaskResult]:
        """Whatever is ready for the driver, as soon as anything is."""
        await self._filled.wait()
        self._filled.clear()
        batch, self._outbox = self._outbox, []
        return batch

    def _send(self, item: Question | TaskResult) -> None:
        self._outbox.append(item)
        self._filled.set()

    async def _work(self, task: Task) -> None:
        try:
            value = await self._perform(task)
        except LlmevalError as error:
            value = error
        except Exception as error:
            value = LlmevalError(usercode.explain(error))
        self._send(TaskResult(task.id, value))

    async def _perform(self, task: Task) -> Any:
        """The task's result, and the files that its code has read since the last one."""
        if task.variant.label not in self._jobs:
            self._jobs[task.variant.label] = GradingJob(Grader(task.variant, self._models))
        job, client = self._jobs[task.variant.label], _DriverClient(self, task.id)
        context = RunContext(client, job, asyncio.get_running_loop())
        usercode.SEPARATE_LOOP.set(True)
        scoring = task.method == "score"
        if task.target not in self._targets:
            self._targets[task.target] = task.remake(job if scoring else self._models)
        target = self._targets[task.target]
        with user_code(context):
            if not (scoring or target.loaded):
                await asyncio.to_thread(target.load)
            work = (
                target.score(task.argument, client) if scoring else target.generate(task.argument)
            )
            result = await work
        new_files = target.files[self._files_told[task.target] :]
        self._files_told[task.target] += len(new_files)
        return result, new_files

    async def ask(self, task: int, *question: Any) -> Any:
        self._questions[number := next(self._ids)] = asyncio.get_running_loop().create_future()
        self._send(Question(number, task, *question))
        return await value_of(self._questions[number])


class _DriverClient:
    """Leaves every call to the driver, which has the keys, the limits and the store."""

    def __init__(self, worker: Worker, task: int) -> None:
        self._worker, self._task = worker, task

    async def ask(
        self, model: Model, messages: list[Message], usable: Callable[[Reply], bool] | None = None
    ) -> Reply:
        reply: Reply = await self._worker.ask(
            self._task, model.settings, model.info.optional, messages, usable
        )
        return reply
