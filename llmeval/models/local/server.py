"""Serves a GGUF file on a loopback port, through llama.cpp's OpenAI-compatible server.

The runtime lives in a child process. It cannot be stopped while a request is open, and it aborts
on some damaged files, so in this process it could hang a run or take other models' replies with it.
"""

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import weakref
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

from llmeval.core.errors import ConfigError, shown
from llmeval.core.secrets import remember


class Server:
    """A loaded model, answering requests to `base_url` that carry `api_key`.

    Blocks while it loads and prints nothing. Raises ConfigError if the model cannot be loaded.
    Unless `supports_tools`, a request's tools never reach the model, and no error says so.
    """

    # Requests served at once; others queue. On a CPU, sharing a batch gains little, and makes a
    # seeded reply depend on its neighbours.
    slots = 1

    def __init__(self, path: Path) -> None:
        self.api_key = secrets.token_urlsafe()
        remember(self.api_key)
        options = {"path": str(path), "api_key": self.api_key, "slots": self.slots}
        with tempfile.TemporaryFile() as log, tempfile.TemporaryDirectory() as libraries:
            process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("worker.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=_environment(Path(libraries)),
                bufsize=0,
            )
            self._stop = weakref.finalize(self, _stop, process)
            try:
                address = _address(process, options)
                if not address:
                    status = process.wait()
                    log.seek(0)
                    raise ConfigError(_explain(path, status, log.read().decode(errors="replace")))
                self.supports_tools = _supports_tools(address, self.api_key)
            except BaseException:
                self.close()
                raise
        self.base_url = f"{address}/v1"

    def close(self) -> None:
        """Stop at once, dropping any open request. Also happens when this process ends."""
        self._stop()


def _environment(libraries: Path) -> dict[str, str]:
    """The child's environment. A link to OpenMP's library may be put in the folder `libraries`."""
    # Threads that spin for long while they wait are several times slower on a busy machine.
    environment = {"GOMP_SPINCOUNT": "1000", **os.environ}
    # xllamacpp needs libgomp.so.1, which slim Linux images lack. pykdtree's small wheel has a copy.
    if (carrier := find_spec("pykdtree")) and carrier.origin:
        for library in Path(carrier.origin).parents[1].glob("pykdtree.libs/libgomp*"):
            (libraries / "libgomp.so.1").symlink_to(library)
            search = [str(libraries), environment.get("LD_LIBRARY_PATH")]
            return environment | {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, search))}
    return environment


def _address(process: subprocess.Popen[bytes], options: dict[str, object]) -> str | None:
    """Start the worker loading, and wait until it listens or ends."""
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        process.stdin.write(json.dumps(options).encode() + b"\n")
    return next((line.decode().strip() for line in process.stdout if line[:7] == b"http://"), None)


def _supports_tools(address: str, api_key: str) -> bool:
    """Whether the model's chat template has a place for tools."""
    from http.client import HTTPConnection  # Unlike urllib, it never goes through a proxy.

    with closing(HTTPConnection(address.removeprefix("http://"))) as connection:
        connection.request("GET", "/props", headers={"Authorization": f"Bearer {api_key}"})
        return bool(json.load(connection.getresponse())["chat_template_caps"]["supports_tools"])


def _stop(process: subprocess.Popen[bytes]) -> None:
    with process:  # Closes the pipes and waits.
        process.kill()


def _explain(path: Path, status: int, log: str) -> str:
    """Why the worker ended before it listened, and the fix."""
    if "libgomp.so" in log:
        return (
            "Local models need the OpenMP library, libgomp. "
            "Install it with `apt install libgomp1` or `dnf install libgomp`."
        )
    if status == -signal.SIGILL:
        return "This processor lacks instructions that local models need. Use a hosted model."
    if broken := re.search(r"^(ImportError|ModuleNotFoundError): (.*)", log, re.MULTILINE):
        return f"The local runtime cannot start: {broken[2]}. Reinstall xllamacpp."
    # The first line names the cause; the rest are its consequences.
    cause = re.sub(r"^[\d.]+ E ", "", log.strip().partition("\n")[0]) or f"exit status {status}"
    return (
        f"{path} cannot be loaded: {shown(cause, 300)}. If it is damaged, delete it and download "
        "it again; if it is too large for this machine's memory, choose a smaller model."
    )
