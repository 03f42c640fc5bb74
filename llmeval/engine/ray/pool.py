"""The driver's side of Ray: starts workers, hands them tasks, and replaces those that die."""

import asyncio
import contextlib
import functools
import io
import itertools
import logging
import os
import socket
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from llmeval.core import __version__, extras
from llmeval.core.decoding import decoded
from llmeval.core.errors import ConfigError, LlmevalError, ModelError
from llmeval.core.jsontext import digest
from llmeval.core.settings import Settings
from llmeval.core.variants import Tests, Variant
from llmeval.engine.context import RUN_CONTEXT
from llmeval.engine.ray.link import Assignment, Link
from llmeval.engine.ray.worker import Question, Task, TaskResult, Worker, value_of
from llmeval.models.applications.python import THREADS

ATTEMPTS = 3  # workers that may die under one task before it is an error
START_TIMEOUT = 120  # seconds
NOT_SHIPPED = [".env", ".env.*", "*.env", ".llmeval", ".git", ".venv", "venv", "llmeval.y*ml"]


_LOST = object()


class Pool:
    """A run's workers. A Ray that is already running in this process is used, and left running."""

    def __init__(self, root: Path, settings: Settings) -> None:
        self._root, self._settings = root, settings
        self._links: list[Link] = []
        self._ids = itertools.count()
        self._own_ray = self._started = False
        self._shared_root: Path | None = root
        self._background: set[asyncio.Task[None]] = set()
        self._joined = asyncio.Event()
        self._slots: asyncio.Semaphore | None = None

    def start(self) -> None:
        """Start or join Ray, and wait for the workers."""
        if self._started:
            return
        self._connect()
        import ray

        wanted = self._settings.ray_workers or max(1, int(ray.available_resources().get("CPU", 0)))
        actors = dict(self._spawn() for _ in range(wanted))
        ready, late = ray.wait(list(actors), num_returns=wanted, timeout=START_TIMEOUT)
        for greeting in late:
            ray.kill(actors[greeting])
        try:
            self._links = [self._linked(actors[ref], ray.get(ref)) for ref in ready]
        except ray.exceptions.RayError as error:
            problem = str(error).strip().splitlines()[-1]
            raise ConfigError(
                f"A Ray worker cannot start: {problem}. Each node needs llmeval installed."
            ) from None
        if not self._links:
            raise ConfigError(f"Ray gave no worker in {START_TIMEOUT} s. It needs a free CPU.")
        self._started = True

    def _connect(self) -> None:
        address = self._settings.ray_address or os.environ.get("RAY_ADDRESS")
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        if not address:  # Ray's own switch for listening on loopback, and not probing for a route
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        ray = extras.require("ray", "ray", '"engine: ray"')
        if ray.is_initialized():
            return
        options: dict[str, Any] = {
            "include_dashboard": False,
            "num_cpus": self._settings.ray_workers,
        }
        if address:
            _require_listener(address)
            options = {"runtime_env": {"working_dir": str(self._root), "excludes": NOT_SHIPPED}}
            self._shared_root = None
        try:
            ray.init(
                address or "local", logging_level=logging.ERROR, log_to_driver=False, **options
            )
        except Exception as error:
            problem = str(error).strip().partition("\n")[0]
            raise ConfigError(f"Cannot use Ray at {address or 'this machine'}: {problem}") from None
        self._own_ray = True

    def _spawn(self) -> tuple[Any, Any]:
        """A new worker's greeting, and the worker. The .env file's values go in memory only."""
        import dotenv
        import ray

        path = self._root / ".env"
        text = decoded(path.read_bytes(), ".env", lambda notice: None) if path.is_file() else ""
        names = dotenv.dotenv_values(stream=io.StringIO(text))
        environment = {name: os.environ[name] for name in names if name in os.environ}
        actor: Any = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Worker).remote()
        return actor.start.remote(self._shared_root, environment), actor

    @staticmethod
    def _linked(actor: Any, greeting: tuple[str, str]) -> Link:
        node, version = greeting
        if version != __version__:
            raise ConfigError(f"A Ray node has llmeval {version}, not {__version__}.")
        return Link(actor, node)

    def capacity(self, *, per_node: bool) -> int:
        """How many tasks the workers take at once."""
        return len(self._candidates(per_node)) * (1 if per_node else THREADS)

    def _candidates(self, per_node: bool) -> list[Link]:
        if not per_node:
            return self._links
        return list({link.node: link for link in reversed(self._links)}.values())

    def define(
        self, method: str, remake: Callable[[Any], Any], *, per_node: bool = False
    ) -> Callable[[Any], Awaitable[Any]]:
        """A function that calls `method` of what `remake` builds on a worker."""
        return functools.partial(self._run, next(self._ids), method, remake, per_node)

    async def _run(
        self, target: int, method: str, remake: Callable[[Any], Any], per_node: bool, argument: Any
    ) -> Any:
        run_context = RUN_CONTEXT.get()
        assert run_context
        if self._slots is None:
            self._slots = asyncio.Semaphore(self.capacity(per_node=False))
            for link in self._links:
                self._in_background(self._listen(link))
        variant = _without_tests(run_context.job.variant)
        answers: dict[tuple[str, int], asyncio.Future[Any]] = {}
        # A model's task takes no slot, or it could wait for the very metric that asked it.
        # Its rate limiter bounds it instead.
        async with self._slots if method == "score" else contextlib.nullcontext():
            for _ in range(ATTEMPTS):
                link = await self._least_busy(per_node)
                task = Task(next(self._ids), target, method, remake, variant, argument)
                future = run_context.loop.create_future()
                link.tasks[task.id] = Assignment(future, run_context, answers, Counter())
                link.send(task)
                if (value := await value_of(future)) is not _LOST:
                    return value
        raise ModelError(f"{ATTEMPTS} Ray workers in a row died while running it.")

    async def _least_busy(self, per_node: bool) -> Link:
        try:
            async with asyncio.timeout(START_TIMEOUT):
                while not self._links:
                    self._joined.clear()
                    await self._joined.wait()
        except TimeoutError:
            raise ModelError("Ray has no worker left.", "fatal") from None
        return min(self._candidates(per_node), key=lambda link: len(link.tasks))

    def _in_background(self, work: Any) -> None:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)

    async def _listen(self, link: Link) -> None:
        """Hear one worker until it dies; then give its tasks back, and ask for another."""
        import ray

        with contextlib.suppress(ray.exceptions.RayError):
            while True:
                for item in await link.actor.collect.remote():
                    if isinstance(item, TaskResult):
                        link.settle(item)
                    elif item.task in link.tasks:
                        self._in_background(self._answer(link, item, link.tasks[item.task]))
        self._links.remove(link)
        ray.kill(link.actor)
        for task in list(link.tasks):
            link.settle(TaskResult(task, _LOST))
        with contextlib.suppress(ray.exceptions.RayError, ConfigError):
            greeting, actor = self._spawn()
            self._links.append(link := self._linked(actor, await greeting))
            self._joined.set()
            self._in_background(self._listen(link))

    @staticmethod
    async def _answer(link: Link, question: Question, assignment: Assignment) -> None:
        _, run_context, answers, asked = assignment
        asked[request := digest((question.settings, question.messages))] += 1
        if (key := (request, asked[request])) not in answers:
            answers[key] = run_context.loop.create_future()
            RUN_CONTEXT.set(run_context)
            value: Any
            try:
                model = run_context.job.models.get(question.settings, "ask():", question.optional)
                value = await run_context.client.ask(model, question.messages, question.usable)
            except LlmevalError as error:
                value = error
            answers[key].set_result(value)
        link.send(TaskResult(question.id, await answers[key]))

    async def close(self) -> None:
        if not self._started:
            return
        import ray

        for task in (tasks := list(self._background)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for link in self._links:
            ray.kill(link.actor)
        if self._own_ray:
            ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself would go on trying a dead address for many minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if port.isdecimal():
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError):
        raise ConfigError(f'Nothing answers at {address}. Check "ray_address".') from None


def _without_tests(variant: Variant) -> Variant:
    """A worker is sent each metric that it runs, and no case but the one at hand."""
    settings = replace(variant.settings, structured_output=None)
    return replace(variant, tests=Tests(variant.tests.where), settings=settings)
