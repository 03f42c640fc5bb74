"""A simulated clock, for tests of pacing that must not depend on how busy the machine is."""

import asyncio
import selectors
import time
from unittest import mock

import llmeval


class SimulatedLoop(asyncio.SelectorEventLoop):
    """Jumps to its next timer instead of waiting for it, once no socket has anything to read.

    `grace` is the real seconds that it gives data on loopback to arrive before each jump.
    """

    def __init__(self, grace=0.0):
        self.now, loop = 0.0, self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                if not timeout:
                    return super().select(timeout)
                ready = super().select(grace) if grace else []
                if not ready:
                    loop.now += timeout
                return ready

        super().__init__(Selector())

    def time(self):
        return self.now

    def run_in_executor(self, executor, function, *arguments):
        """Work in another thread takes no simulated time, so the loop stands still for it."""
        future = self.create_future()
        future.set_result(function(*arguments))
        return future


def simulated_run(server, cases, **settings):
    """Run an experiment against a `Standin` that is not started, both on a simulated clock."""

    async def run():
        async with await server.listen():
            return await llmeval.run_experiment_async(
                prompts="SAY <<x>>",
                dataset=[{"x": f"w{n}", "expected": f"w{n}"} for n in range(cases)],
                metrics=["exact_match"],
                **{"models": "openai/a", "api_base": server.url, "n_tries": 1} | settings,
            )

    loop = SimulatedLoop(grace=0.002)
    clock = mock.patch.object(time, "monotonic", loop.time)
    with clock, asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(run())
