"""A stand-in that caches prompts, and reports its usage, as Anthropic and OpenAI document it."""

import json
import time

from tests.helpers.standin import Raw, Standin


class CachingStandin(Standin):
    """An entry can be read once the request that wrote it has been answered, and not before."""

    def __init__(self, shortest=1024, **options):
        super().__init__(**options)
        self.shortest, self._readable_from = shortest, {}
        self.forgets = False
        self._unread = {}  # by entry: the tokens that its writer paid for

    def _answer(self, asked):
        raw = super()._answer(asked)
        if raw.status != 200:
            return raw
        total, marks = _tokens_and_marks(asked.body)
        is_claude = asked.path.endswith("/messages")
        is_gpt = not is_claude and "claude" not in asked.body["model"]  # as at OpenRouter
        if is_gpt and asked.body.get("prompt_cache_options") != {"mode": "explicit"}:
            marks.append((json.dumps(asked.body), total))
        assert len(marks) <= 4
        marks = [(prefix, tokens) for prefix, tokens in marks if tokens >= self.shortest]
        ready = [n for prefix, n in marks if self._readable_from.get(prefix, asked.at) < asked.at]
        read = 0 if self.forgets else max(ready, default=0)
        self._note_unread(marks, read)
        written = max((tokens for _, tokens in marks), default=0) - read
        for prefix, _ in marks:
            self._readable_from.setdefault(prefix, time.monotonic())
        self.stats.update(prompt=total, read=read, written=written, writes=bool(written))
        if is_claude:
            usage = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
            usage["input_tokens"] = total - read - written
        else:
            details = {"cached_tokens": read, "cache_write_tokens": written}
            made = raw.body["usage"].get("completion_tokens", 1)
            usage = {"prompt_tokens": total, "prompt_tokens_details": details}
            usage |= {"input_tokens": total, "input_tokens_details": details}
            usage["total_tokens"] = total + made
        return Raw(200, raw.body | {"usage": raw.body["usage"] | usage})

    def _note_unread(self, marks, read):
        found = next((prefix for prefix, tokens in marks if tokens == read), "")
        self._unread = {p: n for p, n in self._unread.items() if not found.startswith(p)}
        for prefix, tokens in marks:
            if tokens > read:
                self._unread[prefix] = self._unread.get(prefix, 0) + tokens - read
                read = tokens

    @property
    def unread(self):
        """The tokens that were written and never read."""
        return sum(self._unread.values())

    @property
    def share_of_list_price(self):
        """What the prompts cost, as a share of their price without a cache."""
        stats = self.stats
        return (stats["prompt"] - 0.9 * stats["read"] + 0.25 * stats["written"]) / stats["prompt"]


def blocks_of(body):
    """A request's tools and content, as (role, block) in the order in which they are cached."""
    yield from (("tool", tool) for tool in body.get("tools", ()))
    yield from (("system", block) for block in body.get("system", ()))
    for message in body.get("messages") or body["input"]:
        content = message.get("content") or message.get("output") or json.dumps(message)
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        yield from ((message.get("role"), block) for block in blocks)


def _tokens_and_marks(body):
    """A prefix is known by its blocks, so one that is cut in other places is another."""
    prefix, size, marks = "", 0, []
    for role, block in blocks_of(body):
        plain = {k: v for k, v in block.items() if "cache" not in k}
        assert plain.get("text", "x").strip(), "a text block may not be blank"
        prefix += json.dumps([role, plain.get("text", plain)])
        size += len(plain.get("text") or json.dumps(plain))
        if plain != block:
            marks.append((prefix, size // 4))
    return size // 4, marks
