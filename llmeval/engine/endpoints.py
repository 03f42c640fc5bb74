"""Each model's rate limiter and circuit breaker, shared by all the variants that use it."""

from llmeval.core.errors import ModelError, Stopped
from llmeval.engine.circuit_breaker import CircuitBreaker, Refusals
from llmeval.engine.notices import Notices
from llmeval.engine.rate_limiter import RateLimiter
from llmeval.models import Model, Request


class Endpoints:
    """Knows which models may still be called, and tells `notices` when one is stopped."""

    def __init__(self, notices: Notices) -> None:
        self._notices = notices
        self._limiters: dict[str, RateLimiter] = {}
        self._breakers: dict[Model, CircuitBreaker] = {}
        self._shared: dict[tuple[str, str, str | None], CircuitBreaker] = {}
        self._refusals: dict[Model, Refusals] = {}
        self.stopped: str | None = None
        """Why no model at all may be called any more."""

    def breaker(self, model: Model) -> CircuitBreaker:
        """A model's breaker, which has its limiter. The first call loads the model."""
        if breaker := self._breakers.get(model):
            return breaker
        model.load()
        settings, info = model.settings, model.info
        ceiling = model.slots if settings.concurrency == "auto" else settings.concurrency
        limiter = self._limiters.setdefault(info.endpoint, RateLimiter(ceiling, settings.rpm))
        limiter.tighten(ceiling, settings.rpm)
        key = info.endpoint, info.name, settings.api_key
        self._breakers[model] = self._shared.setdefault(key, CircuitBreaker(info.name, limiter))
        self._refusals[model] = Refusals()
        return self._breakers[model]

    def check(self, model: Model) -> None:
        """Raise Stopped if a model may not be called."""
        if cause := self.stopped or self._breakers[model].cause:
            raise Stopped(f"not asked, as it was stopped: {cause}")
        if cause := self._refusals[model].cause:
            self._notices.stop(f"Stopped a variant of {model.info.name}: {cause}")
            raise Stopped(f"not asked, as it was stopped: {cause}")

    def succeeded(self, model: Model) -> None:
        self._breakers[model].succeeded()
        self._refusals[model].succeeded()

    def failed(self, model: Model, request: Request, error: ModelError, started: float) -> None:
        """Take note of an attempt that began at `started`."""
        if model.info.kind == "chat" or error.fault == "denied":
            self._refusals[model].failed(error, request)
        self._stop(model, self._breakers[model].failed(error, started, model.settings.timeout))

    def gave_up(self, model: Model, error: ModelError, answered_before: int) -> None:
        """Take note of a call that used up its retries."""
        self._stop(model, self._breakers[model].gave_up(error, answered_before))

    def _stop(self, model: Model, cause: str | None) -> None:
        breaker = self._breakers[model]
        if cause and not breaker.cause:
            self._notices.stop(f"Stopped {breaker.name}: {cause}")
            breaker.stop(cause)

    def stop_all(self, cause: str) -> None:
        """Let no further request go to any model. Those in flight still arrive."""
        self.stopped = cause
        for breaker in self._shared.values():
            breaker.stop(cause)
