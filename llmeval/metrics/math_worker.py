"""The script that runs Math-Verify, as a child process of `equivalence.py`.

An expression such as 9^9^9^9 keeps SymPy busy for good, and Math-Verify's own time limit needs
signals, which reach neither threads nor arithmetic in C. A process can always be ended.

Each line of input is the JSON of [seconds, expected, answer], and is answered by one line.
"""

import contextlib
import faulthandler
import json
import logging
import re
import signal
import sys
import unicodedata
from typing import Any

_MEMORY = 2 * 2**30  # bytes
_RELATIVE_ERROR = 1e-5  # which lets 0.333333 be 1/3
_NUMERAL = re.compile(r"[-+]?[\d.]+(?:[eE][-+]?\d+|/\d+)?")

# Math-Verify would add up "1 2", and take "or more" for a unit.
_NOT_ONE_VALUE = re.compile(
    r"(?<![\^_\d])\d+ +\d+(?![\d/])(?<! \d{3})|\\text\{[^{}]*\b(?:not|or more|or less|or fewer)\b"
)

# The first two alternatives hold no variable: words in LaTeX, and the exponent of 1E5.
_LETTER = re.compile(
    r"\\(?:text|math|begin|end|operatorname)[a-z]*\{[^{}]*\}|\d[eE][-+]?\d|\\[A-Za-z]+|[A-Za-z]"
)
_CAPITAL = re.compile(r"[A-Z]|\\[A-Z][a-z]+")
_SPARE_LETTERS = "qwzvujkhpgfbcmnrsotyxa"  # not d, e or i, which may mean something

_PLAIN_SPELLINGS = (
    ("[⁻⁰¹²³⁴-⁹]+", lambda m: "^{" + unicodedata.normalize("NFKC", m[0]).replace("−", "-") + "}"),
    (
        "[¼-¾⅐-⅞]",
        lambda m: r"\frac{" + unicodedata.normalize("NFKC", m[0]).replace("⁄", "}{") + "}",
    ),
    (r"\*\*", "^"),
    (r"(?<=\d) (?=\d{3}\b)", ""),
    (r"(?<=\d) (\d+)/(\d+)", r"\\frac{\1}{\2}"),
    (r"\^\d+(?:\^\d+)+", lambda m: m[0].replace("^", "^{") + "}" * m[0].count("^")),
    (r"\^(-?\d+(?:\.\d+)?)", r"^{\1}"),
    (r"\^\(([^()]*)\)", r"^{\1}"),
    (r"(?:√|(?<![\\a-z])sqrt) ?(?:\(((?:[^()]|\([^()]*\))*)\)|(\d+|[a-z]))", r"\\sqrt{\1\2}"),
    (r"(?<![\\A-Za-z{])((?:arc)?(?:sin|cos|tan)h?|cot|sec|csc|log|ln|exp|pi)(?![a-z])", r"\\\1 "),
    (r"(?<=\d)e([-+]?\d+)\b", r"\\times 10^{\1}"),
    # Math-Verify's own list of units has letters such as m and t, so it would read 5t as 5.
    (r"(?<=[\d}])(?:\s|\\[, ])*\\(?:text|mathrm|mbox)\{[A-Za-z /.]{2,}\}(?:\^\{\d\})?\s*$", ""),
    (r"\\?[$€£¥]|°", ""),
    (r"(\d*\.?\d+) ?\\?%", r"(\1/100)"),  # its grammar for Hydra's ANTLR runtime fails on %
    ("π", r"\\pi "),
    ("[×·]", r"\\times "),
    ("∞", r"\\infty "),
    ("≤|<=", r"\\le "),
    ("≥|>=", r"\\ge "),
)


def _forbid_evaluation() -> None:
    """SymPy reads text by running it as Python. From now on it does so only for numerals."""
    from sympy.parsing import sympy_parser  # type: ignore[import-untyped]

    original = sympy_parser.stringify_expr

    def only_numerals(text: str, *arguments: Any) -> Any:
        if not _NUMERAL.fullmatch(text.strip()):
            raise ValueError("only numerals are evaluated")
        return original(text, *arguments)

    sympy_parser.stringify_expr = only_numerals


def _parsed(text: str) -> Any:
    """The expression that the whole text spells, in LaTeX or plainly; None if it spells none."""
    from latex2sympy2_extended import NormalizationConfig  # type: ignore[import-untyped]
    from math_verify import LatexExtractionConfig, parse  # type: ignore[import-untyped]

    if _NOT_ONE_VALUE.search(text):
        return None
    for plain, latex in _PLAIN_SPELLINGS:
        text = re.sub(plain, latex, text)
    tidying = NormalizationConfig(
        basic_latex=True, units=False, malformed_operators=True, nits=True, boxed="all"
    )
    latex_only = [LatexExtractionConfig(boxed_match_priority=0, normalization_config=tidying)]
    found = parse(rf"\boxed{{{text}}}", latex_only, "no_fallback", "first_match", None)
    return found[0] if found else None


def _are_apart(one: Any, other: Any) -> bool:
    """Whether two numbers differ. Math-Verify rounds to six places, so to it 1e-7 is 2e-7."""
    from sympy import Expr, Number  # type: ignore[import-untyped]

    if not all(isinstance(x, Expr) and x.is_number for x in (one, other)):
        return False
    one, other = one.doit(), other.doit()
    gap, size = abs((one - other).evalf(chop=False)), abs(one.evalf())
    is_known = all(isinstance(x, Number) and x.is_finite for x in (gap, size))
    return is_known and bool(gap > max(size * _RELATIVE_ERROR, 1e-100))


def _is_unsolved(expected: Any, answer: Any) -> bool:
    """Whether an equation such as x^2 = 2 stands for a value. Math-Verify takes its right side."""
    from sympy import Eq, Symbol
    from sympy.core.function import AppliedUndef  # type: ignore[import-untyped]

    if not isinstance(answer, Eq) or isinstance(expected, Eq) or answer.rhs.free_symbols:
        return False
    return bool(answer.lhs.free_symbols) and not isinstance(answer.lhs, Symbol | AppliedUndef)


def _with_cases_apart(*texts: str) -> list[str]:
    """The texts with another letter for X if they also have x. To Math-Verify, the two are one."""
    used = {letter for text in texts for letter in _LETTER.findall(text)}
    capitals = sorted(x for x in used if _CAPITAL.fullmatch(x) and x.lower() in used)
    spare = (f"{x} " for x in _SPARE_LETTERS if used.isdisjoint((x, x.upper())))
    renamed = dict(zip(capitals, spare, strict=False))
    return [_LETTER.sub(lambda m: renamed.get(m[0], m[0]), text) for text in texts]


def _outcome(expected: str, answer: str) -> str:
    from math_verify import verify

    expected, answer = _with_cases_apart(expected, answer)
    wanted = _parsed(expected)
    given = wanted if answer == expected else _parsed(answer)
    if wanted is None or given is None:
        return "unreadable"
    if given is wanted:
        return "equal"
    is_pair_for_set = expected.startswith(r"\{") and answer.startswith(("(", "["))
    if is_pair_for_set or _is_unsolved(wanted, given):
        return "different"
    equal = verify(wanted, given, timeout_seconds=None, raise_on_error=True)
    if equal and not _are_apart(wanted, given):
        return "equal"
    if "%" in expected and "%" not in answer:  # like a unit, it may be left out
        return _outcome(re.sub(r"\\?%", "", expected), answer)
    return "different"


def _serve() -> None:
    logging.disable()
    # This makes SymPy's late imports, which evaluate text of their own, and would take the first
    # answer's time.
    _outcome("(x + 1)^2", "x^2 + 2x + 1")
    _forbid_evaluation()
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    print("ready", flush=True)
    for line in sys.stdin:
        seconds, expected, answer = json.loads(line)
        # This timer needs no interpreter lock, and ends the process even if its parent is gone.
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            outcome = _outcome(expected, answer)
        except Exception:
            outcome = "undecided"
        faulthandler.cancel_dump_traceback_later()
        print(outcome, flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # What Ctrl-C means is the parent's decision.
    _serve()
