"""The script that runs an application's commands, one at a time, and leaves no process behind.

It reads each job as a line of JSON. It answers with a line that has the size of the outcome, that
outcome as JSON, and the command's standard output. Once its input closes, as it also does when
llmeval is killed, it ends whatever is running and exits. It imports only the standard library.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading

_PR_SET_CHILD_SUBREAPER = 36
_CHUNK = 1 << 16  # bytes
_STDERR_KEPT = 1 << 16  # bytes, from its end
_DRAINING = 5  # seconds to wait for a pipe that a process beyond our reach holds open

_lock = threading.Lock()  # held to start or to end processes


class _Job:
    """One call of a command. `process` is set for as long as there may be something to end."""

    process: "subprocess.Popen[bytes] | None" = None

    def __init__(self, line: bytes) -> None:
        self._given = json.loads(line)
        self._output, self._stderr = bytearray(), b""

    def answer(self) -> None:
        try:
            outcome = self._run()
        except Exception as error:  # llmeval is waiting for an answer, whatever happens
            outcome = {"problem": getattr(error, "strerror", None) or str(error)}
        output = b"" if outcome.get("too_large") else bytes(self._output)
        head = json.dumps(outcome | {"size": len(output)}).encode()
        sys.stdout.buffer.write(b"%d\n%b%b" % (len(head), head, output))
        sys.stdout.buffer.flush()

    def _run(self) -> dict[str, object]:
        with _lock:
            self.process = process = subprocess.Popen(
                self._given["arguments"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self._given["folder"],
                env=self._given["environment"],
                start_new_session=True,
            )
        pipes = [
            threading.Thread(target=work, args=[process], daemon=True)
            for work in (self._write_input, self._read_output, self._read_stderr)
        ]
        for pipe in pipes:
            pipe.start()
        code = process.wait()
        with _lock:
            self.end()
        for pipe in pipes:
            pipe.join(_DRAINING)
        return {
            "code": code,
            "stderr": self._stderr.decode(errors="replace"),
            "too_large": len(self._output) > self._given["limit"],
        }

    def _write_input(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        with contextlib.suppress(OSError), process.stdin:  # it need not read its input
            process.stdin.write(self._given["input"].encode())

    def _read_output(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdout
        with process.stdout:
            while chunk := os.read(process.stdout.fileno(), _CHUNK):
                self._output += chunk
                if len(self._output) > self._given["limit"]:
                    process.kill()
                    return

    def _read_stderr(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stderr
        with process.stderr:
            while chunk := os.read(process.stderr.fileno(), _CHUNK):
                self._stderr = (self._stderr + chunk)[-_STDERR_KEPT:]

    def end(self) -> None:
        """Kill the command and all that it started. Hold `_lock`."""
        process, self.process = self.process, None
        if process is None:
            return
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        elif process.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        if sys.platform == "linux":
            _end_orphans()


def _adopt_orphans() -> None:
    """On Linux, a process that leaves its command's group still ends up as a child of this one."""
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _end_orphans() -> None:
    """Each child that is killed hands its own children over, until none is left."""
    with contextlib.suppress(OSError):  # no child is left, or one belongs to another user
        os.waitpid(-1, os.WNOHANG)
        while children := _children():
            for child in children:
                with contextlib.suppress(ProcessLookupError, ChildProcessError):
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            parent = int(file.read().rpartition(b")")[2].split()[1])
            if parent == os.getpid():
                found.append(int(name))
    return found


def _serve() -> None:
    if sys.platform == "linux":
        _adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    job = None
    try:
        for line in sys.stdin.buffer:
            job = _Job(line)
            threading.Thread(target=job.answer, daemon=True).start()
    finally:
        _lock.acquire()  # for good, so that nothing more starts, and a killed job gives no answer
        if job:
            job.end()
        os._exit(0)


if __name__ == "__main__":
    _serve()
