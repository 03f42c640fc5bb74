"""The `math` metric: whether a reply's final answer is equivalent to the expected expression."""

import asyncio
import atexit
import contextlib
import functools
import json
import re
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any, ClassVar

from msgspec import UNSET

from llmeval.core import extras
from llmeval.core.errors import ConfigError, LlmevalError, shown
from llmeval.core.jsontext import as_text
from llmeval.core.parse import about
from llmeval.core.types import Case, Score
from llmeval.metrics.base import Ungradable
from llmeval.metrics.checks import Builtin, Check, CheckResult
from llmeval.metrics.final_answer import Answer, final_answer
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import Expected
from llmeval.metrics.units import are_at_odds
from llmeval.models import ModelClient

# With its default, Math-Verify may install an ANTLR runtime that Hydra cannot use.
_PACKAGE = "math-verify[antlr4_9_3]"
_WANTED = r"a number or an expression, such as 0.5, 2x + 1 or \frac{\pi}{2}"
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_READING_TIME = 10  # seconds for an expected value


class Math(Check, frozen=True):
    """The reply's final answer is mathematically equivalent to the expected expression."""

    reads_one_value: ClassVar[bool] = True
    instant: ClassVar[bool] = False

    value: Expected = UNSET
    timeout: Annotated[float, about("Seconds that one comparison may take.", gt=0, le=600)] = 5

    def prepare(self, where: str) -> None:
        extras.require_installed("math_verify", _PACKAGE, where)

    def aim(self, target: Any) -> Answer:
        if isinstance(target, bool) or not isinstance(target, str | int | float):
            raise ValueError(_WANTED)
        if not (answer := final_answer(as_text(target))).text:
            raise ValueError(_WANTED)
        return answer


class MathMetric(Builtin):
    """Has a child process compare the expressions, while the run goes on."""

    def __init__(self, check: Math, kind: str, where: str) -> None:
        super().__init__(check, kind, where)
        self._timeout = check.timeout

    def validate(self, case: Case) -> None:
        expected = self.target(case).text
        if not _INTEGER.fullmatch(expected) and not _is_readable(expected):
            raise ConfigError(
                f"{case.where} gives math the value {shown(expected)}, but it must be {_WANTED}."
            )

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        wanted, answer = self.target(sample.case), final_answer(sample.response)
        expected = wanted.text
        if not answer.text:
            raise Ungradable("gives no final answer")
        said = f"the answer, {shown(answer.text)},"
        if are_at_odds(wanted.unit, answer.unit):  # it may be the same amount, so `not` fails too
            raise Ungradable(f"{said} is in {'/'.join(answer.unit)}, not {'/'.join(wanted.unit)}")
        if _INTEGER.fullmatch(expected) and _INTEGER.fullmatch(answer.text):
            outcome = "equal" if expected == answer.text else "different"
        else:
            comparison = _verifier().compare(expected, answer.text, self._timeout)
            outcome = await asyncio.wrap_future(comparison)
        if outcome == "unreadable":
            raise Ungradable(f"{said} cannot be read as mathematics")
        if outcome not in ("equal", "different"):
            limit = "" if outcome else f" within {self._timeout:g} s"
            raise LlmevalError(f"{said} could not be compared with {shown(expected)}{limit}.")
        equal = outcome == "equal"
        reason = f"{said} {'equals' if equal else 'does not equal'} {shown(expected)}"
        if not equal and len(answer.parts) > 1:  # one of them may be what `not` forbids
            raise Ungradable(reason)
        return self.scored(CheckResult(equal, equal, reason))


@functools.lru_cache(maxsize=4096)
def _is_readable(expression: str) -> bool:
    return _verifier().compare(expression, expression, _READING_TIME).result() == "equal"


class _Verifier:
    """Talks to math_worker.py from one thread, and starts it again whenever it has ended."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "llmeval-math")
        self._process: subprocess.Popen[str] | None = None
        atexit.register(self._stop)

    def compare(self, expected: str, answer: str, seconds: float) -> Future[str]:
        """Gives equal, different, unreadable or undecided; or empty text if the time ran out."""
        return self._thread.submit(self._ask, json.dumps([seconds, expected, answer]))

    def _ask(self, question: str) -> str:
        if not self._process or self._process.poll() is not None:
            self._start()
        assert self._process and self._process.stdin and self._process.stdout
        print(question, file=self._process.stdin, flush=True)
        if not (outcome := self._process.stdout.readline().strip()):
            self._stop()
        return outcome

    def _start(self) -> None:
        self._stop()
        # Without -P, this folder's numbers.py would hide the standard library's.
        command = [sys.executable, "-P", str(Path(__file__).with_name("math_worker.py"))]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        )
        assert self._process.stdout
        if "ready\n" not in self._process.stdout:
            self._stop()
            raise ConfigError(
                f"Math-Verify does not start. Run: pip install --upgrade '{_PACKAGE}'"
            )

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(OSError), process:
                process.kill()


@functools.cache
def _verifier() -> _Verifier:
    """One for the whole process, since importing SymPy takes about a second."""
    return _Verifier()
