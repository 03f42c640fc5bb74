"""Claude at the providers that litellm reaches, with made-up credentials and all on loopback."""

import functools
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.helpers.billing import CachingStandin
from tests.helpers.project import KEY
from tests.helpers.standin import Asked, Raw

BEDROCK = "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0"
OPENROUTER = "openrouter/anthropic/claude-haiku-4.5"
HOSTED = [
    BEDROCK,
    BEDROCK.replace("/", "/invoke/"),
    "bedrock_mantle/anthropic.claude-haiku-4-5",
    "vertex_ai/claude-haiku-4-5",
    "azure_ai/claude-haiku-4-5",
    OPENROUTER,
]


class Hosts(CachingStandin):
    """Also speaks Bedrock's Converse. `requests` has each of those in the form of Messages."""

    def receive(self, asked, send):
        body, path = asked.body, asked.path
        if path.endswith("/converse"):
            body, send = _from_converse(body), functools.partial(_send_as_converse, send)
        if not path.endswith(("/chat/completions", "/responses")):
            path = "/messages"
        body = {"model": "claude-haiku-4-5"} | body
        return super().receive(Asked(path, asked.headers, body, asked.at), send)


def _from_converse(body):
    return {
        "tools": _blocks(body.get("toolConfig", {}).get("tools", ())),
        "system": _blocks(body.get("system", ())),
        "messages": [turn | {"content": _blocks(turn["content"])} for turn in body["messages"]],
    }


def _blocks(given):
    """A cache point is a block of its own, which marks the one before it."""
    blocks = []
    for block in given:
        if "cachePoint" in block:
            assert "cache_control" not in blocks[-1]
            blocks[-1]["cache_control"] = {"type": "ephemeral"}
        else:
            blocks.append(dict(block))
    return blocks


def _send_as_converse(send, raw):
    content = [
        {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
        if block["type"] == "tool_use"
        else {"text": block["text"]}
        for block in raw.body["content"]
    ]
    counted = raw.body["usage"]
    usage = {
        "inputTokens": counted["input_tokens"],
        "outputTokens": counted["output_tokens"],
        "cacheReadInputTokens": counted["cache_read_input_tokens"],
        "cacheWriteInputTokens": counted["cache_creation_input_tokens"],
    }
    body = {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": raw.body["stop_reason"],
        "usage": usage | {"totalTokens": sum(usage.values())},
    }
    send(Raw(200, body))


class _SignIn(BaseHTTPRequestHandler):
    """Gives a token to any of Google's service accounts."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": KEY, "expires_in": 3600}).encode())

    def log_message(self, *_):
        pass


@functools.cache
def _private_key():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


def hosting(server):
    """The fixture of `Hosts`. Each SDK is given credentials, so that it looks for none."""
    hosts, sign_in = Hosts().start(), HTTPServer(("127.0.0.1", 0), _SignIn)
    threading.Thread(target=sign_in.serve_forever, args=(0.01,), daemon=True).start()
    account = {
        "type": "service_account",
        "project_id": "tests",
        "client_email": "tests@example.invalid",
        "private_key": _private_key(),
        "token_uri": f"http://127.0.0.1:{sign_in.server_port}",
    }
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "VERTEX"))]:
        del os.environ[name]
    for provider in ("ANTHROPIC", "OPENAI", "BEDROCK", "BEDROCK_MANTLE", "AZURE_AI", "OPENROUTER"):
        os.environ |= {f"{provider}_API_BASE": hosts.url, f"{provider}_API_KEY": KEY}
    os.environ |= {
        "OPENAI_BASE_URL": hosts.url,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION_NAME": "us-east-1",
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": KEY,
        "VERTEX_AI_API_BASE": hosts.url,
        "VERTEXAI_PROJECT": "tests",
        "VERTEXAI_LOCATION": "global",
        "VERTEXAI_CREDENTIALS": json.dumps(account),
    }
    yield hosts
    hosts.stop()
    sign_in.shutdown()
    sign_in.server_close()
