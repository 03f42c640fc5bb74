"""The driver's connection to one worker."""

import asyncio
from collections import Counter
from typing import Any, NamedTuple

from llmeval.core.errors import LlmevalError
from llmeval.engine.context import RunContext
from llmeval.engine.ray.worker import Task, TaskResult


class Assignment(NamedTuple):
    """One attempt at a task. `answers` outlives it, so the next does not pay for them again."""

    future: "asyncio.Future[Any]"
    run_context: RunContext
    answers: dict[tuple[str, int], "asyncio.Future[Any]"]
    asked: Counter[str]


class Link:
    """One worker, with the tasks that it has been given and the batch that it has not."""

    def __init__(self, actor: Any, node: str) -> None:
        self.actor, self.node = actor, node
        self.tasks: dict[int, Assignment] = {}
        self._batch: list[Task | TaskResult] = []

    def send(self, item: Task | TaskResult) -> None:
        if not self._batch:
            asyncio.get_running_loop().call_soon(self._flush)
        self._batch.append(item)

    def _flush(self) -> None:
        batch, self._batch = self._batch, []
        try:
            sent = asyncio.wrap_future(self.actor.receive.remote(batch).future())
        except Exception as error:  # such as a function that holds a lock
            self._refuse(batch, error)
        else:
            sent.add_done_callback(
                lambda done: self._refuse(batch, None if done.cancelled() else done.exception())
            )

    def _refuse(self, batch: list[Task | TaskResult], error: BaseException | None) -> None:
        """Fail the tasks of a batch that did not arrive, unless that is as the worker has died."""
        import ray

        if error and not isinstance(error, ray.exceptions.RayActorError):
            problem = str(error).strip().splitlines()[-1:]
            failure = LlmevalError(f"cannot be sent to a Ray worker: {''.join(problem)}")
            for task in batch:
                if isinstance(task, Task):
                    self.settle(TaskResult(task.id, failure))

    def settle(self, result: TaskResult) -> None:
        if (found := self.tasks.pop(result.id, None)) and not found.future.done():
            found.future.set_result(result.value)
