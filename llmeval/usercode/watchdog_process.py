"""The child process of `watchdog.py`. It is run as a script, and imports nothing of llmeval.

Descriptor 0 brings `alive` lines while the parent can run Python, and stacks while it cannot.
Anything on descriptor 1 means that the parent has been interrupted, as by Ctrl-C.
"""

import os
import select
import signal
import sys
import time

SLACK = 2  # seconds past the timeout, in which a call that is merely slow may still end
LONGEST_GAP = 2  # seconds counted between two stacks; a longer gap is a suspended process
FEWEST_STACKS = 4  # as a single one may be of another thread


class Stall:
    """What has been seen since the parent last ran Python. `timeout` is the longest in force."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.stacks: list[list[str]] = []
        self.seconds = self._last = 0.0
        self.is_interrupted = False

    def add(self, line: str) -> None:
        if line.startswith("Stack"):
            now = time.monotonic()
            self.seconds += min(now - self._last, LONGEST_GAP) if self.stacks else 0
            self._last = now
            self.stacks = [*self.stacks[-2 * FEWEST_STACKS :], []]
        elif self.stacks:
            self.stacks[-1].append(line)

    def message(self, ours: str) -> str | None:
        """What to tell the user, once it is time to end the parent."""
        if len(self.stacks) < FEWEST_STACKS:
            return None
        import json
        import re

        stack = max(self.stacks[:-1], key=self.stacks.count)  # the last may be incomplete
        frames = re.findall(r'File "(.*?)", line (\S+) in (.*)', "\n".join(stack))
        timeout, what, advice = self.timeout, "Your Python", ""
        if marks := [name for _, _, name in frames if re.fullmatch(r"\[.*\]", name)]:
            timeout, what, advice = json.loads(marks[0])
        if self.seconds < timeout + SLACK and not self.is_interrupted:
            return None
        start = "Interrupted" if self.is_interrupted else "Error"
        how_long = "" if self.is_interrupted else f", past its timeout of {timeout:g} s"
        return (
            f"{start}: {what} is stuck{_place(frames, ours)}{how_long}. It holds Python's "
            "interpreter lock, as a regular expression that backtracks does, so the whole process "
            f"has to end. Fix that code. {advice}"
        ).rstrip()


def _place(frames: list[tuple[str, str, str]], ours: str) -> str:
    """The innermost place in the user's own code, as ` at FILE, line N`."""
    libraries = ours, os.path.dirname(os.__file__), "<"
    for escaped, line, _ in frames:
        file = escaped.encode().decode("unicode_escape", errors="replace")
        if not file.startswith(libraries) and "site-packages" not in file:
            return f" at {os.path.basename(file) if os.path.isabs(file) else file}, line {line}"
    return ""


def main(parent: int, ours: str) -> None:
    stall, unfinished = Stall(0), b""
    while True:
        for descriptor in select.select([0, 1], [], [])[0]:
            if not (data := os.read(descriptor, 65536)):
                return
            if descriptor == 1:
                stall.is_interrupted = True
                continue
            *lines, unfinished = (unfinished + data).split(b"\n")
            for line in lines:
                if line.startswith(b"alive "):
                    stall = Stall(float(line.split()[1]))
                else:
                    stall.add(line.decode(errors="replace"))
        if (message := stall.message(ours)) and os.getppid() == parent:
            show_cursor = "\x1b[?25h" if os.isatty(2) else ""  # a progress bar hides it
            try:
                print(f"{show_cursor}\n{message}", file=sys.stderr, flush=True)
            finally:
                os.kill(parent, signal.SIGQUIT)
            return


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
