"""Holds a run to its budget, by setting aside the worst case of each call before it is sent.

A reply's worst case needs a limit on its tokens. Where the user has set none, the budget chooses
one, and the sender asks again with a higher one if a reply reaches it.
"""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from llmeval.core.errors import ConfigError, Stopped
from llmeval.core.types import Reply
from llmeval.engine.rate_limiter import MOST
from llmeval.engine.token_bounds import TYPICAL_REPLY, longest_reply, most_tokens, typical_reply
from llmeval.models import Model, Request
from llmeval.models.catalog import FREE, batch_share

_LOWEST_LIMIT = 256  # tokens, for as long as the budget is not nearly spent
_DUST = 1e-12  # of a dollar, as sums of floats leave
_AT_RISK = 1 / 8  # of what is left: all that requests in flight may lose by being cut off
_QUEUED = 32  # requests that hold money while they wait for their endpoint
_MOST_UNPRICED = 3  # failed calls of an application, before one has shown what they cost
_ROOMY = 4  # typical replies that a limit has room for, if the budget allows


def require_price(model: Model, where: str) -> None:
    """A budget cannot hold a chat model whose price is unknown."""
    if model.info.rates is None and model.info.kind == "chat":
        raise ConfigError(f"{where}: {_needs_price(model)}")


def _needs_price(model: Model) -> str:
    return (
        f'"budget" needs a price for {model.info.name}. Add it under "prices", in dollars per '
        f'million tokens: "{model.info.name}": {{input: 0.5, output: 1.5}}.'
    )


class Hold(NamedTuple):
    """What is set aside for one request of `samples` replies, each of at most `limit` tokens."""

    amount: float
    samples: int = 1
    limit: int | None = None
    """None where the limit is the user's own, or the model is an application."""


class _Experience:
    """What one model's replies have shown so far."""

    def __init__(self) -> None:
        self.longest: int | None = None
        self.too_short = 0  # the highest of the budget's limits that has cut a reply off
        self.lowered = 0  # the highest limit that the server took after refusing a higher one
        self.dearest: float | None = None  # the most that an application has spent by itself
        self.asked = 0.0  # and the most that one of its replies has spent through llmeval
        self.excess = 0.0  # the most by which a call has cost more than it could by its tokens
        self.unseen = False  # an application's first reply did not say what it cost
        self.unpriced = 0  # its calls that failed before anything was known of their cost
        self.in_flight = 0


class _Held:
    """What is set aside for calls that have not ended."""

    calls = 0
    amount = 0.0


class Budget:
    """`limit` US dollars, of which `spent` are gone.

    `dearest` has, by an application's name, the most that one of its calls has cost until now.
    """

    def __init__(self, limit: float, spent: float = 0, dearest: Mapping[str, float] = {}) -> None:
        self.limit, self.spent = limit, spent
        self.kept = 0.0
        """US dollars that are kept for later, which no call may use now."""
        self._for_models, self._for_applications = _Held(), _Held()
        self._experience = defaultdict[Model, _Experience](_Experience)
        self._dearest = dict(dearest)  # shared by the variants of an application
        self._calls_by_name = Counter[str]()
        self._changed = asyncio.Event()
        self._queue = asyncio.Lock()

    async def reserve(
        self, model: Model, request: Request, concurrency: float, ceiling: float, *, nested: bool
    ) -> Hold:
        """Set a request's worst case aside once there is room. Raises Stopped if there never is.

        `ceiling` is the highest limit that the server may take. A `nested` call is made by an
        application, so it cannot wait for applications to finish.
        """
        require_price(model, "settings")
        if model.info.rates is FREE:
            return self._take(model, Hold(0, request.count))
        if model.info.kind != "chat":
            return await self._reserve_for_application(model, request, nested=nested)
        prompt = most_tokens(model, request.messages)

        async def wait_for_room() -> Hold:
            while True:
                left = self._left(nested=nested)
                hold = self._planned(model, prompt, request.count, concurrency, ceiling, left)
                if self._fits(hold.amount, nested=nested):
                    return self._take(model, hold)
                await self._next_change()

        if nested:
            return await wait_for_room()
        async with self._queue:  # or a stream of small calls would keep a large one waiting
            return await wait_for_room()

    async def pledge(self, model: Model, request: Request, calls: int, *, alone: bool) -> Hold:
        """Count a batched request's worst case as spent, until `settle`. Raises Stopped.

        `calls` is about how many such requests share the budget. One that goes `alone`, before any
        reply has been seen, may have a low limit: it shows how long replies are.
        """
        require_price(model, "settings")
        seen, prompt = self._experience[model], most_tokens(model, request.messages)
        share = batch_share(model.info.rates)
        while True:
            left = self._left(nested=False) / share
            hold = self._planned(model, prompt, request.count, calls, math.inf, left)
            is_probe = alone and seen.longest is None
            if hold.limit and hold.limit < _usual_limit(model, seen) and not is_probe:
                raise self._exhausted()  # a reply that it cut off would cost another day
            if self._fits(amount := hold.amount * share, nested=False):
                self.spent += amount
                return hold._replace(amount=amount)
            await self._next_change()

    def settle(self, pledged: float, cost: float) -> None:
        """Replace a batched request's worst case by what it cost."""
        self.spent += cost - pledged

    def _planned(
        self, model: Model, prompt: int, count: int, concurrency: float, ceiling: float, left: float
    ) -> Hold:
        """The request that what is `left` can pay for: if not a group of samples, then one."""
        assert model.info.rates
        seen = self._experience[model]
        prompt_cost, token_cost = model.info.rates.most(prompt)
        own_limit = model.settings.token_limit
        for samples in dict.fromkeys([min(count, model.group), 1]):
            limit = None
            if token_cost and not own_limit:
                per_token = samples * token_cost
                wanted = min(_wanted_limit(model, seen, left / per_token, concurrency), ceiling)
                affordable = (left - prompt_cost - seen.excess) / per_token
                limit = math.floor(min(wanted, affordable if samples == 1 else math.inf))
                # A limit that has cut replies off, or would have, only wastes what is left.
                needed = max(seen.too_short + 1, seen.longest or 0, model.info.lowest_limit)
                if limit < min(needed, math.floor(wanted)):
                    continue
            tokens = samples * (limit or own_limit or 0)
            amount = prompt_cost + tokens * token_cost + seen.excess
            if amount <= left + _DUST:
                return Hold(amount, samples, limit)
        raise self._exhausted()

    async def _reserve_for_application(
        self, model: Model, request: Request, *, nested: bool
    ) -> Hold:
        """Nothing limits what an application spends by itself, so its dearest call stands for it.

        Its first call is made alone, to see what that is.
        """
        seen, name = self._experience[model], model.info.name
        rates, limit = model.info.rates, model.settings.token_limit
        by_price = 0.0
        if rates:
            prompt_cost, token_cost = rates.most(most_tokens(model, request.messages))
            by_price = prompt_cost + token_cost * (limit or TYPICAL_REPLY)
        while True:
            if seen.unseen and not rates:
                raise Stopped(
                    f"{name} made no call through llmeval and reported no cost, so "
                    f"{_needs_price(model)} Give 0 for both if it spends nothing by itself."
                )
            if seen.unpriced >= _MOST_UNPRICED and not rates:
                raise Stopped(
                    f"the first {seen.unpriced} calls of {name} failed without reporting a cost, "
                    f"so {_needs_price(model)} Give 0 for both if it spends nothing by itself."
                )
            certain = by_price if limit or seen.unseen or seen.unpriced else 0
            amount, left = max(certain, self._dearest.get(name, 0)), self._left(nested=nested)
            if amount > left + _DUST or self.spent >= self.limit:
                raise self._exhausted()
            known = seen.dearest is not None or (rates and (seen.unseen or not by_price))
            others = seen.in_flight if name in self._dearest else self._calls_by_name[name]
            # Room is left for the calls that it, and those at work, will make through llmeval.
            asked = seen.asked * (seen.in_flight + 1)
            if (known or not others) and self._fits(amount + asked, nested=nested):
                return self._take(model, Hold(amount))
            await self._next_change()

    def _exhausted(self) -> Stopped:
        return Stopped(
            f"the budget of ${self.limit:g} does not cover another call. "
            'To go on, add a higher "budget=".'
        )

    def _left(self, *, nested: bool) -> float:
        """The most that a call can get by waiting. Applications at work will spend their share."""
        at_work = self._for_applications.amount if nested else 0
        return self.limit - self.kept - self.spent - at_work

    def _fits(self, amount: float, *, nested: bool) -> bool:
        """Whether there is room now, or else no call to wait for."""
        models, applications = self._for_models, self._for_applications
        can_wait = models.amount or (applications.calls and not nested)
        held = models.amount + applications.amount + self.kept
        return not can_wait or self.spent + held + amount <= self.limit + _DUST

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _take(self, model: Model, hold: Hold) -> Hold:
        self._adjust(model, hold.amount, 1)
        return hold

    def _adjust(self, model: Model, amount: float, calls: int) -> None:
        self._experience[model].in_flight += calls
        self._calls_by_name[model.info.name] += calls
        held = self._for_models if model.info.kind == "chat" else self._for_applications
        held.calls += calls
        held.amount = held.amount + amount if held.calls else 0.0  # without what rounding leaves

    def release(self, model: Model, hold: Hold, cost: float) -> None:
        """Replace what was set aside by what was, or may have been, spent."""
        self._adjust(model, -hold.amount, -1)
        self.spent += cost
        self._changed.set()

    def learn(self, model: Model, hold: Hold, replies: Sequence[Reply], cost: float | None) -> None:
        """Take note of a call's whole replies and its cost, before `release`."""
        seen = self._experience[model]
        if model.info.kind != "chat":
            if cost is not None:
                name = model.info.name
                seen.dearest = max(seen.dearest or 0, cost)
                seen.asked = max(seen.asked, (replies[0].cost or cost) - cost)
                self._dearest[name] = max(self._dearest.get(name, 0), cost)
            seen.unseen = seen.dearest is None
            return
        for reply in replies:
            if reply.usage:
                seen.longest = max(seen.longest or 0, reply.usage.output_tokens)
        if cost is not None and cost > hold.amount + _DUST:  # the server ignores limits
            seen.excess += cost - hold.amount

    def failed_at_a_cost(self, model: Model, cost: float) -> None:
        """Take note of what an application spent on a call that gave no reply."""
        name = model.info.name
        self._dearest[name] = max(self._dearest.get(name, 0), cost)

    def failed_unpriced(self, model: Model, hold: Hold) -> None:
        """Take note that an application failed, perhaps after paying for a call of its own."""
        seen = self._experience[model]
        if seen.dearest is None and not hold.amount:
            seen.unpriced += 1

    def charge_unpriced(self, model: Model) -> float:
        """Count those calls at the application's price, once it is known. Returns their sum."""
        seen = self._experience[model]
        if not seen.unpriced or seen.dearest is None:
            return 0
        owed, seen.unpriced = seen.unpriced * seen.dearest, 0
        self.spent += owed
        return owed

    def was_too_short(self, model: Model, limit: int) -> None:
        """Take note that one of the budget's limits has cut a reply off."""
        seen = self._experience[model]
        seen.too_short = max(seen.too_short, limit)

    def was_lowered_to(self, model: Model, limit: int) -> None:
        """Take note that the server took this limit, having refused a higher one."""
        seen = self._experience[model]
        seen.lowered = max(seen.lowered, limit)


def _usual_limit(model: Model, seen: _Experience) -> int:
    """The lowest limit that replies seldom reach."""
    if seen.longest is None:
        return min(longest_reply(model), typical_reply(model))
    return min(longest_reply(model), max(_LOWEST_LIMIT, 2 * seen.longest))


def _wanted_limit(model: Model, seen: _Experience, affordable: float, concurrency: float) -> float:
    """A limit that replies seldom reach, and that still lets many requests be in flight.

    `affordable` is the number of tokens that all of the remaining budget would pay for.
    """
    typical, most = typical_reply(model), model.info.longest_reply
    if seen.too_short and (seen.longest or 0) <= seen.too_short:
        return min(longest_reply(model), most or 4 * seen.too_short)
    roomy = min(_ROOMY * typical, affordable * _AT_RISK / (concurrency + _QUEUED))
    # A server whose own limit is not known may refuse a high one.
    spare = affordable * _AT_RISK / (max(MOST, concurrency) + _QUEUED) if most else 0
    wanted = max(_usual_limit(model, seen), roomy, spare, model.info.lowest_limit + _LOWEST_LIMIT)
    if seen.lowered > seen.too_short:
        wanted = min(wanted, seen.lowered)
    return min(longest_reply(model), wanted)
