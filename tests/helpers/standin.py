"""A stand-in model server on loopback, in four formats: OpenAI's two, Anthropic's and Gemini's.

Tests start one in a thread and may give it a `script`. The benchmarks run this file as a program,
which prints the server's URL. Unscripted, it answers by the last message:

    SAY <text>        that text
    <int> + <int>     the sum
    with a schema     the smallest instance with the highest scores
    anything else     "ok"
"""

import argparse
import asyncio
import json
import random
import re
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, field

SIGNATURE = "c2lnbmVk"
"""On the reasoning that a provider wants to be sent again."""

_ROUTES = (
    r"/chat/completions|/responses|/messages|:generateContent|/api/chat"
    r"|/converse|/invoke|:rawPredict"  # which tests/helpers/claude_hosts.py answers
)


@dataclass
class Raw:
    """A whole HTTP reply. A body that is text is sent as HTML; status 0 drops the connection."""

    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


@dataclass
class Asked:
    """One request, as a script sees it."""

    path: str
    headers: dict
    body: dict
    at: float

    @property
    def turns(self):
        return self.body.get("messages") or self.body.get("contents") or self.body["input"]

    @property
    def prompt(self):
        """The last message's text."""
        last = self.turns[-1]
        return _text(last.get("content", last.get("parts", last.get("output"))))

    @property
    def schema(self):
        body, config = self.body, self.body.get("generationConfig", {})
        return (
            body.get("response_format", {}).get("json_schema", {}).get("schema")
            or body.get("text", {}).get("format", {}).get("schema")
            or body.get("output_format", {}).get("schema")
            or body.get("output_config", {}).get("format", {}).get("schema")
            or next((value for key, value in config.items() if "schema" in key.lower()), None)
        )

    @property
    def count(self):
        config = self.body.get("generationConfig", {})
        return (
            self.body.get("n") or config.get("candidateCount") or config.get("candidate_count") or 1
        )


def _text(content):
    """The text in a message's content, be it a tool's result, in any of the formats."""
    if isinstance(content, list):
        return "".join(map(_text, content))
    if isinstance(content, dict):
        keys = ("text", "content", "functionResponse", "response", "output")
        return next((_text(content[key]) for key in keys if key in content), "")
    return content or ""


def error(status, message="as scripted", headers=None, **details):
    return Raw(status, {"error": {"message": message, **details}}, headers or {})


def example(schema):
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type", "object").lower()
    if kind == "object":
        return {key: example(value) for key, value in schema.get("properties", {}).items()}
    return {"boolean": True, "array": [], "string": "ok"}.get(kind, schema.get("maximum", 1))


def usual(asked):
    if schema := asked.schema:
        return json.dumps(example(schema))
    if said := re.search(r"SAY (.*)", asked.prompt, re.DOTALL):
        return said[1]
    terms = re.search(r"(-?\d+) \+ (-?\d+)", asked.prompt)
    return str(int(terms[1]) + int(terms[2])) if terms else "ok"


class Standin:
    """`script(asked)` is called for each sample. It returns text, a Raw, None for the usual
    answer, or a dict: OpenAI's `message`, with `finish_reason` beside its keys. Its text,
    `tool_calls` and `reasoning_content` are put into the format that was asked in.

    `capacity` and `rps` answer 429 beyond them, while `slots` makes requests queue. No reply
    is sent while `holds()` is true, which orders events where a `latency` only makes that likely.
    """

    def __init__(self, latency=0.0, jitter=0.0, capacity=0, rps=0.0, faults=0.0, keep=100_000):
        self.latency, self.jitter, self.faults = latency, jitter, faults
        self.capacity, self.rps, self.slots = capacity, rps, 0
        self.script, self.most_choices = usual, 128
        self.holds = lambda: False
        self.requests, self.stats = deque(maxlen=keep), Counter()
        self._random, self._in_flight = random.Random(0), 0
        self._admitted, self._free_at = deque(), 0.0

    async def listen(self, ssl=None):
        """Serve on the running event loop. Returns asyncio's server, for the caller to close."""
        self._loop = asyncio.get_running_loop()
        self._server = await self._loop.create_server(
            lambda: _Connection(self), "127.0.0.1", 0, backlog=4096, ssl=ssl
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'https' if ssl else 'http'}://127.0.0.1:{self.port}"
        self._open = set()
        return self._server

    def start(self, ssl=None):
        """Serve in a thread, until `stop`."""
        asyncio.new_event_loop().run_until_complete(self.listen(ssl))
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def stop(self):
        def close():
            self._server.close()
            for transport in list(self._open):
                transport.abort()
            self._loop.call_soon(self._loop.stop)

        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(close)
            self._thread.join()
            self._loop.close()

    def _limited(self, now):
        while self._admitted and self._admitted[0] < now - 1:
            self._admitted.popleft()
        if 0 < self.capacity <= self._in_flight or 0 < self.rps <= len(self._admitted):
            return True
        if self.rps:
            self._admitted.append(now)
        return False

    def receive(self, asked, send):
        self.requests.append(asked)
        self.stats["requests"] += 1
        if self._limited(asked.at):
            self.stats["limited"] += 1
            return send(error(429, "Rate limit reached", {"retry-after": "1"}))
        self._in_flight += 1
        self.stats["peak"] = max(self.stats["peak"], self._in_flight)
        delay = self.latency * self._random.uniform(1 - self.jitter, 1 + self.jitter)
        if self.slots:
            self._free_at = max(self._free_at, asked.at) + delay / self.slots
            delay = self._free_at - asked.at
        return self._loop.call_later(delay, self._reply, asked, send)

    def _reply(self, asked, send):
        if self.holds():
            self._loop.call_later(0.01, self._reply, asked, send)
        else:
            send(self._answer(asked))

    def _answer(self, asked):
        self._in_flight -= 1
        if self._random.random() < self.faults:
            page = Raw(502, "<html><body>Bad gateway</body></html>")
            return self._random.choice([error(500), error(503), page, Raw(0)])
        messages = []
        for _ in range(min(asked.count, self.most_choices)):
            said = self.script(asked)
            if isinstance(said, Raw):
                return said
            said = usual(asked) if said is None else said
            messages.append(dict(said) if isinstance(said, dict) else {"content": said})
        used = len(json.dumps(asked.turns)) // 4
        made = sum(len(message.get("content") or "") // 4 + 1 for message in messages)
        self.stats.update(samples=len(messages), input_tokens=used, output_tokens=made)
        return Raw(200, _completion(asked, messages, used, made))


def _completion(asked, messages, used, made):
    if "generateContent" in asked.path:
        return _gemini(messages, used, made)
    head = {"id": "1", "model": asked.body["model"]}
    if "/messages" in asked.path:
        return head | _anthropic(messages[0], used, made)
    if "/api/chat" in asked.path:  # Ollama's own format
        reason = messages[0].pop("finish_reason", "stop")
        ending = {
            "done": True,
            "done_reason": reason,
            "prompt_eval_count": used,
            "eval_count": made,
        }
        return head | ending | {"message": {"role": "assistant"} | messages[0]}
    if "/responses" in asked.path:
        return head | _responses(messages[0], used, made)
    return head | _chat(messages, used, made)


def _calls(message):
    """The id, name and arguments of each call."""
    return [
        (call.get("id"), call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in message.get("tool_calls", ())
    ]


def _ending(message, usual, cut_off):
    finish = message.get("finish_reason", "stop")
    return {"stop": usual, "tool_calls": usual, "length": cut_off}.get(finish, finish)


def _gemini(messages, used, made):
    candidates = []
    for index, message in enumerate(messages):
        thought, text = message.get("reasoning_content"), message.get("content")
        parts = [{"text": thought, "thought": True}] if thought else []
        parts += [] if text is None else [{"text": text}]
        for _, name, arguments in _calls(message):
            call = {"name": name, "args": arguments}
            parts.append({"functionCall": call, "thoughtSignature": SIGNATURE})
        content, finish = {"role": "model", "parts": parts}, _ending(message, "STOP", "MAX_TOKENS")
        candidates.append({"index": index, "content": content, "finishReason": finish})
    usage = {"promptTokenCount": used, "candidatesTokenCount": made, "totalTokenCount": used + made}
    return {"candidates": candidates, "usageMetadata": usage}


def _anthropic(message, used, made):
    thought, text = message.get("reasoning_content"), message.get("content")
    blocks = [{"type": "thinking", "thinking": thought, "signature": SIGNATURE}] if thought else []
    blocks += [] if text is None else [{"type": "text", "text": text}]
    for call_id, name, arguments in _calls(message):
        blocks.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
    usual = "tool_use" if message.get("tool_calls") else "end_turn"
    return {
        "type": "message",
        "role": "assistant",
        "content": blocks,
        "stop_reason": _ending(message, usual, "max_tokens"),
        "usage": {"input_tokens": used, "output_tokens": made},
    }


def _responses(message, used, made):
    items = []
    if thought := message.get("reasoning_content"):
        item = {"type": "reasoning", "id": "rs_1", "encrypted_content": SIGNATURE}
        items.append(item | {"summary": [{"type": "summary_text", "text": thought}]})
    if (text := message.get("content")) is not None:
        item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        items.append(item | {"content": [{"type": "output_text", "text": text, "annotations": []}]})
    for call in message.get("tool_calls", ()):
        items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    reason = _ending(message, None, "max_output_tokens")
    return {
        "object": "response",
        "created_at": 1,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": items,
        "usage": {"input_tokens": used, "output_tokens": made, "total_tokens": used + made},
    }


def _chat(messages, used, made):
    choices = [
        {
            "index": i,
            "finish_reason": m.pop("finish_reason", "stop"),
            "message": {"role": "assistant"} | m,
        }
        for i, m in enumerate(messages)
    ]
    usage = {"prompt_tokens": used, "completion_tokens": made, "total_tokens": used + made}
    return {"object": "chat.completion", "created": 1, "choices": choices, "usage": usage}


class _Connection(asyncio.Protocol):
    def __init__(self, server):
        self.server, self.buffer = server, b""

    def connection_made(self, transport):
        self.transport = transport
        self.server._open.add(transport)

    def connection_lost(self, exc):
        self.server._open.discard(self.transport)

    def data_received(self, data):
        self.buffer += data
        head, complete, body = self.buffer.partition(b"\r\n\r\n")
        first, *lines = head.decode("latin-1").split("\r\n")
        headers = {key.lower(): value for key, _, value in (x.partition(": ") for x in lines)}
        if not complete or len(body) < int(headers.get("content-length", 0)):
            return
        self.buffer, path = b"", first.split()[1]
        if path == "/stats":
            self.send(Raw(200, self.server.stats))
        elif path.endswith("/embeddings") or re.search(_ROUTES, path):
            asked = Asked(path, headers, json.loads(body), time.monotonic())
            self.server.receive(asked, self.send)
        else:
            self.send(error(404, f"no route {path}"))

    def send(self, raw):
        if not raw.status or self.transport.is_closing():
            return self.transport.abort()
        page = isinstance(raw.body, str)
        data = (raw.body if page else json.dumps(raw.body)).encode()
        headers = {"content-type": "text/html" if page else "application/json"} | raw.headers
        lines = "".join(f"{key}: {value}\r\n" for key, value in headers.items())
        head = f"HTTP/1.1 {raw.status} -\r\ncontent-length: {len(data)}\r\n{lines}\r\n"
        return self.transport.write(head.encode() + data)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("latency", "jitter", "capacity", "rps", "faults"):
        parser.add_argument(f"--{option}", type=float, default=0)
    print(Standin(**vars(parser.parse_args()), keep=0).start().url, flush=True)
    time.sleep(3600)
