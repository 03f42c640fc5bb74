"""Local models are downloaded from a loopback hub, and converted."""

import hashlib
import json
import os
import signal
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from llmeval.models.local import Server, check
from tests.helpers.local_models import ask, posix, post, python

FETCH = """
import sys, pathlib
from llmeval.core.errors import ConfigError
from llmeval.models.local import fetch
try:
    print(fetch(sys.argv[1], pathlib.Path()), end="")
except ConfigError as error:
    print("refused:", error)
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append((path, self.headers["User-Agent"]))
        commit = "b" * 40 if path.endswith("/v2") or "b" * 40 in path else "a" * 40
        status, headers = 200, {"X-Repo-Commit": commit}
        if path in ("/api/models/acme/tiny", "/api/models/acme/tiny/revision/v2"):
            siblings = [{"rfilename": name} for name in hub.files]
            body = json.dumps({"id": "acme/tiny", "sha": commit, "siblings": siblings}).encode()
        elif path.startswith("/api/models/acme/tiny/revision/"):
            status, headers, body = 404, {"X-Error-Code": "RevisionNotFound"}, b""
        elif not path.startswith("/acme/tiny/resolve/"):
            status, headers, body = 404, {"X-Error-Code": "RepoNotFound"}, b""
        elif hub.gated:
            status, headers, body = 401, {"X-Error-Code": "GatedRepo"}, b""
        else:
            body = hub.files[path.split("/", 5)[5]]
        self.send_response(status)
        headers |= {"ETag": hashlib.sha256(body).hexdigest(), "Content-Length": len(body)}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    """Serves `files` as the repository acme/tiny, to processes with a cache of their own."""

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.home, self.files, self.requests, self.gated = home, {}, [], False

    def offer(self, *names):
        self.files = {name: b"GGUF " + name.encode() for name in names}

    def start(self, spec="acme/tiny", before=""):
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_HOME": str(self.home), "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}
        return python(before + FETCH, spec, env=env | {"NO_PROXY": "127.0.0.1"}, cwd=self.home)

    def fetch(self, *args, **options):
        out, err = self.start(*args, **options).communicate(timeout=60)
        assert "Traceback" not in err
        return out


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def checkpoint(tokenizer=None, template="{{ messages[0].content }}", **changes):
    """The files of a tiny Llama with random weights."""
    import gguf
    import numpy as np

    shapes = {"embed_tokens": (257, 64), "norm": (64,)}
    for name, shape in {
        "input_layernorm": (64,),
        "post_attention_layernorm": (64,),
        **{f"self_attn.{x}_proj": (64 if x in "qo" else 32, 64) for x in "qkvo"},
        **{f"mlp.{x}_proj": (64, 64) for x in ("gate", "up", "down")},
    }.items():
        shapes[f"layers.0.{name}"] = shape
    random, header, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        values = random.normal(size=shape).astype("<f2").tobytes()
        offsets = [len(data), len(data) + len(values)]
        header[f"model.{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": offsets}
        data += values
    index = json.dumps(header).encode()
    split = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    rules = [{"type": "Digits", "individual_digits": True}, split | {"use_regex": True}]
    vocab = {text: byte for byte, text in gguf.vocab.bytes_to_unicode().items()}
    documents = {
        "config.json": {
            "architectures": ["LlamaForCausalLM"],
            "hidden_size": 64,
            "intermediate_size": 64,
            "max_position_embeddings": 2048,
            "num_attention_heads": 2,
            "num_key_value_heads": 1,
            "num_hidden_layers": 1,
            "rms_norm_eps": 1e-5,
            "tie_word_embeddings": True,
            "vocab_size": 257,
            **changes,
        },
        "tokenizer.json": {
            "normalizer": None,
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": rules},
            "model": {"type": "BPE", "vocab": vocab, "merges": ["Ā ā"]},
            "added_tokens": [{"id": 256, "content": "<|im_end|>", "special": True}],
            **(tokenizer or {}),
        },
        "tokenizer_config.json": {"chat_template": template, "eos_token": "<|im_end|>"},
    }
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    return files | {"model.safetensors": len(index).to_bytes(8, "little") + index + data}


@pytest.mark.parametrize(
    ("spec", "names", "chosen"),
    [
        ("", ["t-Q4_K_M.gguf", "mmproj-Q8_0.gguf", "t-q8_0.gguf", "t-f16.gguf"], "t-q8_0.gguf"),
        ("", ["t-Q2_K.gguf", "t-Q4_K_M.gguf"], "t-Q4_K_M.gguf"),
        ("", ["README.md", "only.gguf"], "only.gguf"),
        ("/sub/t-Q2_K.gguf", ["sub/t-Q2_K.gguf", "t-Q8_0.gguf"], "sub/t-Q2_K.gguf"),
    ],
)
def test_the_right_gguf_is_downloaded(hub, spec, names, chosen):
    hub.offer(*names)
    assert Path(hub.fetch("acme/tiny" + spec)).read_bytes() == hub.files[chosen]


def test_the_hub_is_asked_only_for_what_is_missing(hub):
    hub.offer("t-00001-of-00002.gguf", "t-00002-of-00002.gguf")
    first = Path(hub.fetch())
    assert first.name == "t-00001-of-00002.gguf"
    assert all("acme/tiny" in path and "agent/" not in agent for path, agent in hub.requests)
    hub.requests.clear()
    assert hub.fetch() == str(first)
    assert hub.requests == []
    second = first.with_name("t-00002-of-00002.gguf")
    second.resolve().unlink()
    assert hub.fetch() == str(first)
    assert second.read_bytes() == hub.files[second.name]


@pytest.mark.parametrize(
    ("spec", "names", "message"),
    [
        ("acme/tiny", ["a.gguf", "b.gguf"], "a.gguf, b.gguf. Name one, as in local/acme/tiny/a."),
        ("acme/tiny/smal.gguf", ["small.gguf"], 'Did you mean "small.gguf"'),
        ("acme/tiny", ["pytorch_model.bin"], "neither a GGUF file nor"),
        ("acme/other", [], "no such repository"),
    ],
)
def test_an_unusable_repository_is_explained(hub, spec, names, message):
    hub.offer(*names)
    assert message in hub.fetch(spec)


def test_a_gated_repository_and_a_dead_hub_are_explained(hub):
    hub.offer("t.gguf")
    hub.gated = True
    assert "gated. Accept its terms" in hub.fetch()
    hub.shutdown()
    hub.server_close()
    assert "The first run needs the network" in hub.fetch()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architectures": ["Qwen2ForCausalLM"]}, "Qwen2ForCausalLM"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "rope_scaling"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "yarn"),
        ({"tokenizer": {"pre_tokenizer": None}}, "tokenizer"),
        ({"template": None}, "no chat template"),
        ({"hidden_size": "wide"}, "malformed"),
    ],
)
def test_what_would_convert_wrongly_is_refused_before_its_weights_download(hub, changes, message):
    hub.files = checkpoint(**changes)
    assert message in hub.fetch()
    assert not any(path.endswith(".safetensors") for path, _ in hub.requests)


def test_two_processes_share_one_conversion_that_loads(hub):
    hub.files = checkpoint()
    (one, one_log), (two, two_log) = [p.communicate() for p in [hub.start(), hub.start()]]
    assert one == two
    assert one_log + two_log == "Downloading and preparing acme/tiny. This is done once.\n"
    with closing(Server(Path(one))) as tiny:
        letter_a_only = {"logit_bias": {"97": 1000}}
        assert ask(tiny, "hi", **letter_a_only) == "a" * 1024
        assert ask(tiny, "hi", max_tokens=1100, **letter_a_only) == "a" * 1100
        assert post(tiny, "x" * 3000)[1]["error"]["n_ctx"] == 2048


@posix
def test_a_conversion_that_dies_is_done_again(hub):
    hub.files = checkpoint()
    path = Path(hub.fetch())
    whole = path.read_bytes()
    path.unlink()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))\n"
    assert "Free some space" in hub.fetch(before=limit)
    die = "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
    killed = hub.start(before=limit + die)
    killed.communicate()
    assert killed.returncode == -signal.SIGXFSZ
    assert Path(hub.fetch()).read_bytes() == whole


def test_a_revision_is_another_model_with_weights_of_its_own(hub, tmp_path):
    hub.offer("m.gguf")
    first = Path(hub.fetch())
    hub.files["m.gguf"] = b"GGUF newer"
    for spec in "acme/tiny@v2", "acme/tiny@v2/m.gguf":
        assert Path(hub.fetch(spec)).read_bytes() == b"GGUF newer"
    assert Path(hub.fetch()).read_bytes() == first.read_bytes() == b"GGUF m.gguf"
    assert check("acme/tiny@v2", tmp_path) != check("acme/tiny", tmp_path)
    assert "no such revision" in hub.fetch("acme/tiny@v3")
