"""Loops of tools, billed by a `CachingStandin`, in an order of events that a seed decides."""

import heapq
import itertools
import math
import random
from collections import deque

from llmeval.engine.prompt_cache import PromptCache
from llmeval.engine.rate_limiter import GROWTH, MOST, START
from llmeval.engine.scheduler import AHEAD
from llmeval.models.base import Caching, Request
from llmeval.models.providers import anthropic
from llmeval.models.requests import ChatRequest, Parameters
from tests.helpers.billing import CachingStandin
from tests.helpers.standin import Asked

DOCUMENT, RESULT = 20_000, 5_000  # characters

_CACHING = Caching("scope", 1024, 0, 1e-6)
_CALL = {"role": "assistant", "content": None, "tool_calls": [{"name": "look"}]}


def billed(lengths, concurrency, seed=0, tool_time=0):
    """The server after a try for each length, whose loop takes so many requests.

    A reply takes about one unit of time. With "auto", slots grow as at a server that keeps up.
    """
    return _Run(lengths, concurrency, seed, tool_time).finish()


class _Run:
    def __init__(self, lengths, concurrency, seed, tool_time):
        self.cache, self.server = PromptCache(), CachingStandin()
        self.slots, self.growth = (START, GROWTH) if concurrency == "auto" else (concurrency, 0)
        self.random, self.tool_time = random.Random(seed), tool_time
        self.cases, self.waiting = deque(enumerate(lengths)), deque()
        self.events, self.order = [], itertools.count()
        self.now = self.tries = self.in_flight = 0

    def finish(self):
        self.send()
        while self.events:
            self.now, _, event, arguments = heapq.heappop(self.events)
            event(*arguments)
            self.send()
        return self.server

    def after(self, time, event, *arguments):
        end = self.now + time * self.random.uniform(0.5, 1.5)
        heapq.heappush(self.events, (end, next(self.order), event, arguments))

    def announce(self, messages, left):
        self.waiting.append((self.cache.ticket(_CACHING, Request(messages)), messages, left))

    def send(self):
        while self.cases and self.tries < self.slots + AHEAD:
            number, length = self.cases.popleft()
            self.tries += 1
            self.announce([{"role": "user", "content": str(number).ljust(DOCUMENT, "a")}], length)
        while self.waiting and self.in_flight < self.slots:
            ticket, messages, left = self.waiting.popleft()
            self.in_flight += 1
            request = ChatRequest("claude-haiku-4-5", messages, Parameters(), 1, ticket.begin())
            self.after(1, self.answer, ticket, request, left - 1)

    def answer(self, ticket, request, left):
        # No two tries share a prefix, so each entry is written before its reader is sent.
        raw = self.server._answer(Asked("/messages", {}, anthropic.encode(request), math.inf))
        ticket.end(answered=True, usage=anthropic.decode(raw.body)[0].usage)
        self.in_flight -= 1
        if self.growth and self.waiting:
            self.slots = min(MOST, self.slots + self.growth)
        if left:
            messages = [*request.messages, _CALL, {"role": "tool", "content": "b" * RESULT}]
            self.after(self.tool_time, self.announce, messages, left)
        else:
            self.tries -= 1
