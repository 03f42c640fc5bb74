"""Local models: their names, downloads from a loopback hub, conversion, and the real server."""

import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmeval.core.errors import ConfigError
from llmeval.models.local import DEFAULT_MODEL, Server, check, fetch

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def python(code, *args, **options):
    command = [sys.executable, "-c", code, *map(str, args)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, encoding="utf-8", **options)


# Names


def test_import_and_check_load_nothing_heavy():
    code = """
import sys, pathlib
from llmeval.models.local import check
check("acme/tiny", pathlib.Path())
print({"xllamacpp", "gguf", "numpy", "huggingface_hub"} & set(sys.modules))
"""
    assert python(code).communicate() == ("set()\n", "")


def test_a_file_is_found_by_relative_absolute_and_home_paths(tmp_path, monkeypatch):
    file = tmp_path / "models" / "small" / "my modèle.gguf"
    file.parent.mkdir(parents=True)
    file.write_bytes(b"GGUF1")
    monkeypatch.setenv("HOME", str(file.parent))
    specs = ["models/small/my modèle.gguf", str(file), "~/my modèle.gguf"]
    assert {fetch(spec, tmp_path) for spec in specs} == {file}
    assert len({check(spec, tmp_path) for spec in specs}) == 1


def test_identity_changes_with_any_part_of_the_weights(tmp_path):
    first, second = (tmp_path / f"m-0000{n}-of-00002.gguf" for n in (1, 2))
    first.write_bytes(b"GGUF1")
    second.write_bytes(b"GGUF1")
    before, stat = check(first.name, tmp_path), second.stat()
    time.sleep(0.02)
    second.write_bytes(b"GGUF2")
    os.utime(second, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert check(first.name, tmp_path) != before


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("models/smal.gguf", 'Did you mean "small.gguf"'),
        ("models/old/small.gguf", "there is no file"),
        ("./a/b/c.gguf", "there is no file"),
        ("page.gguf", "not a GGUF file"),
        ("models", "is a folder"),
        ("", "local/<owner>/<repo>"),
        ("llama3", "local/<owner>/<repo>"),
        ("acme/tiny:Q4_K_M", "local/<owner>/<repo>"),
        ("acme/tiny/model.safetensors", "local/<owner>/<repo>"),
    ],
)
def test_a_bad_name_is_explained(tmp_path, spec, message):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "small.gguf").write_bytes(b"GGUF")
    (tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(ConfigError, match=message):
        check(spec, tmp_path)


PIECES = ["/", "a", "b", ".", "~", " ", "\0", "é", "*", ".gguf", "x" * 300, "-00001-of-00002"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_any_name_is_on_the_hub_or_refused(tmp_path_factory, spec):
    try:
        identity = check(spec, tmp_path_factory.getbasetemp())
    except ConfigError as error:
        assert "local/" in str(error)
    else:
        assert identity == f"hub:{spec}" and "/" in spec


# The hub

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
        status, headers = 200, {"X-Repo-Commit": "a" * 40}
        if path == "/api/models/acme/tiny":
            siblings = [{"rfilename": name} for name in hub.files]
            body = json.dumps({"id": "acme/tiny", "sha": "a" * 40, "siblings": siblings}).encode()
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


# The server, with the real default model


@pytest.fixture(scope="module")
def weights():
    return fetch(DEFAULT_MODEL.removeprefix("local/"), Path())


@pytest.fixture(scope="module")
def server(weights):
    with closing(Server(weights)) as running:
        yield running


def post(server, text, key=None, **options):
    body = json.dumps({"messages": [{"role": "user", "content": text}], **options})
    headers = {"Authorization": f"Bearer {server.api_key if key is None else key}"}
    with closing(HTTPConnection(urlsplit(server.base_url).netloc)) as connection:
        connection.request("POST", "/v1/chat/completions", body, headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def ask(server, text, **options):
    return post(server, text, **options)[1]["choices"][0]["message"]["content"]


def listens(base_url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(base_url).port)) == 0


def test_the_converted_model_replies_as_the_original_does_in_transformers(server):
    assert ask(server, "What is 4 + 5?", temperature=0) == "4 + 5 = 9."
    reply = ask(server, "Who wrote Hamlet?", temperature=0)
    assert reply == "Hamlet is a play written by William Shakespeare."


def test_only_the_key_opens_the_server(server, weights):
    assert urlsplit(server.base_url).hostname == "127.0.0.1"
    with closing(Server(weights)) as other:
        keys = ["", server.api_key, other.api_key]
        assert [post(other, "hi", key, max_tokens=1)[0] for key in keys] == [401, 401, 200]
    assert not listens(other.base_url)
    assert post(server, "hi", max_tokens=1)[0] == 200


def test_a_seed_fixes_the_reply_whatever_else_is_asked(server):
    def story(seed):
        return post(server, "Tell a story.", seed=seed, temperature=1.5, max_tokens=8)[1]

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(story, [1, 2, 2, 1]))
    one, two, two_again, one_again = (reply["choices"] for reply in replies)
    assert one == one_again != two == two_again
    assert not any(reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies)


def test_a_last_assistant_message_is_not_passed_off_as_the_reply(server):
    messages = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Xyzzy plugh"}]
    assert "Xyzzy plugh" not in ask(server, "", messages=messages, max_tokens=1)


def test_the_limits_of_the_default_model(server):
    status, body = post(server, "word " * 9000)
    assert (status, body["error"]["n_ctx"]) == (400, 8192)
    assert not server.supports_tools


def test_a_damaged_file_is_explained_without_noise(weights, tmp_path, capfd):
    with weights.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(3_000_000))
    with pytest.raises(ConfigError, match=r"cut\.gguf cannot be loaded.*incomplete"):
        Server(tmp_path / "cut.gguf")
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(not find_spec("pykdtree"), reason="no wheel supplies libgomp here")
def test_the_system_needs_no_working_libgomp(weights, tmp_path, monkeypatch):
    (tmp_path / "libgomp.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    if "libgomp.so.1" not in python("import xllamacpp").communicate()[1]:
        pytest.skip("this Python brings a libgomp of its own, as conda's does")
    with closing(Server(weights)) as running:
        assert post(running, "hi", max_tokens=1)[0] == 200


GENERATING = """
import http.client, json, pathlib, sys, time
from llmeval.models.local import Server
server = Server(pathlib.Path(sys.argv[1]))
connection = http.client.HTTPConnection(server.base_url.split("/")[2])
body = json.dumps({"prompt": "Once", "max_tokens": 8000, "ignore_eos": True, "stream": True})
connection.request("POST", "/v1/completions", body, {"Authorization": "Bearer " + server.api_key})
response = connection.getresponse()
assert response.read(5) == b"data:"
try:
    print(server.base_url, flush=True)
    if sys.argv[2] == "close":
        server.close()
    elif sys.argv[2] != "exit":
        time.sleep(60)
except KeyboardInterrupt:
    sys.exit(130)
"""


@posix
@pytest.mark.parametrize(
    ("ending", "status"), [("close", 0), ("exit", 0), ("interrupt", 130), ("kill", -9)]
)
def test_nothing_lingers_when_a_process_ends_in_mid_reply(weights, ending, status):
    process = python(GENERATING, weights, ending, start_new_session=True)
    base_url = process.stdout.readline().strip()
    if ending == "interrupt":
        os.killpg(process.pid, signal.SIGINT)
    elif ending == "kill":
        process.kill()
    assert process.communicate(timeout=10) == ("", "")
    assert process.returncode == status
    deadline = time.monotonic() + 10
    while listens(base_url):
        assert time.monotonic() < deadline
        time.sleep(0.05)
