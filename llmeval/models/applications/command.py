"""Runs an application's command, under a supervisor that ends its children with it."""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from llmeval.core.errors import ConfigError, ModelError, shown
from llmeval.core.secrets import redact
from llmeval.models.applications.command_template import Invocation
from llmeval.models.applications.responses import MAX_BYTES, TOO_LARGE, Response

PROCESSES = 16  # at once, unless "concurrency" says otherwise
TRY_AGAIN = 75  # the exit code EX_TEMPFAIL

_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))
_QUOTED = 1000  # characters of standard error in a message


def find_program(name: str, root: Path, where: str) -> str:
    """The path of a command's program: in the project if it has a slash, or else on PATH."""
    is_path = bool(os.path.dirname(name))
    path = os.path.join(root, os.path.expanduser(name))
    if found := shutil.which(path if is_path else name):
        return os.path.abspath(found)
    if os.path.isfile(path) and not is_path:
        problem = f'is not on PATH. For the file in the project, write "./{name}"'
    elif os.path.isfile(path):
        problem = 'is not executable. Use "chmod +x", or put its interpreter before it'
    elif " " in name:
        problem = "is no program. No shell is used, so list the words, as in [node, bot.js]"
    else:
        problem = "does not exist" if is_path else "is not on PATH. Install it, or give its path"
    program, space, _ = name.partition(" ")  # the rest may be options with a token
    raise ConfigError(f"{where}: {shown(f'{program} ...' if space else program)} {problem}.")


class Supervisors:
    """A run's supervisor processes. Each runs one command at a time, and is then used again."""

    def __init__(self) -> None:
        self._idle: list[asyncio.subprocess.Process] = []
        self._alive: set[asyncio.subprocess.Process] = set()

    async def run(self, job: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
        """A job's outcome and standard output. Cancelling this ends the command."""
        process = self._idle.pop() if self._idle else await self._start()
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(json.dumps(job).encode() + b"\n")
            size = int(await process.stdout.readline())
            outcome = json.loads(await process.stdout.readexactly(size))
            output = await process.stdout.readexactly(outcome["size"])
        except BaseException:
            await self._end(process)
            raise
        self._idle.append(process)
        return outcome, output

    async def _start(self) -> asyncio.subprocess.Process:
        # In its own session, it outlives a signal to llmeval's whole group, and can clean up.
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", _SUPERVISOR),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
        self._alive.add(process)
        return process

    async def _end(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin
        assert process.stdout
        process.stdin.close()
        await process.stdout.read()
        await process.wait()
        self._alive.discard(process)

    async def close(self) -> None:
        self._idle.clear()
        await asyncio.gather(*map(self._end, list(self._alive)), return_exceptions=True)


class Command:
    """Runs the `program` in the folder `root`."""

    def __init__(self, program: str, root: Path, supervisors: Supervisors) -> None:
        self._program, self._root, self._supervisors = program, root, supervisors

    async def send(self, request: Invocation) -> Response:
        """What it printed. Raises ModelError, which is `billable` if it may have acted."""
        job = {
            "arguments": [self._program, *request.arguments[1:]],
            "input": request.input,
            "folder": str(self._root),
            "environment": dict(os.environ),
            "limit": MAX_BYTES,
        }
        try:
            outcome, output = await self._supervisors.run(job)
        except OSError as error:  # such as too many open files
            raise ModelError(f"cannot start the command: {error.strerror}.", "transient") from None
        except (ValueError, asyncio.IncompleteReadError, RuntimeError):
            raise ModelError("the command's supervisor was killed.", billable=True) from None
        if "problem" in outcome:
            raise ModelError(f"cannot start the command: {outcome['problem']}.", "denied")
        if outcome["too_large"]:
            raise ModelError(TOO_LARGE, billable=True)
        if code := outcome["code"]:
            ending = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
            said = _excerpt(outcome["stderr"]) or _excerpt(output.decode(errors="replace"))
            message = f"the command {ending}: {said or 'it printed nothing'}"
            if code == TRY_AGAIN:
                raise ModelError(message, "limited")
            raise ModelError(message, "denied", billable=True)
        return Response(output)


def _excerpt(text: str) -> str:
    """A program's last words, on one line. Secrets go first, so that no cut leaves half of one."""
    text = " ".join(redact(text, message=True).split())
    return text if len(text) <= _QUOTED else "…" + text[-_QUOTED:]
