"""`bleu`, `chrf` and `rouge`: how much wording a reply shares with a reference text."""

import functools
from typing import Annotated, Any, ClassVar

from msgspec import UNSET

from llmeval.core import extras
from llmeval.core.parse import about
from llmeval.metrics.checks import CheckResult, Scaled
from llmeval.metrics.reading import composed, is_blank, plain_forms, spaced_out
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import References, reference_texts

_LARGEST_TABLE = 50_000  # pairs of words that rouge-score may compare, one by one in Python


class _Overlap(Scaled, frozen=True):
    main: ClassVar[str] = "pass_at"
    title: ClassVar[str]
    library: ClassVar[tuple[str, str]] = "sacrebleu", "sacrebleu"
    """The module that it imports, and the package that has it."""

    value: References = UNSET

    def prepare(self, where: str) -> None:
        extras.require(*self.library, where)

    def aim(self, target: Any) -> list[str]:
        return [composed(text, ignore_case=False) for text in reference_texts(target)]

    def measure(self, reply: str, references: list[str]) -> float:
        """The score, from 0 to 1."""
        raise NotImplementedError

    def __call__(self, sample: Sample, target: list[str]) -> CheckResult:
        reply = composed(sample.response, ignore_case=False)
        return self.titled(self.title, 0.0 if is_blank(reply) else self.measure(reply, target))


class Bleu(_Overlap, frozen=True):
    """Sentence BLEU, from 0 to 1: the share of the reply's word sequences that are expected."""

    title: ClassVar[str] = "BLEU"

    def measure(self, reply: str, references: list[str]) -> float:
        # sacrebleu's own tokenizers for Japanese need a dictionary or a download.
        spaced = [spaced_out(text) for text in references]
        return float(_bleu().sentence_score(spaced_out(reply), spaced).score) / 100


class Chrf(_Overlap, frozen=True):
    """chrF, from 0 to 1: how far the reply's character sequences match the expected text's."""

    title: ClassVar[str] = "chrF"

    def measure(self, reply: str, references: list[str]) -> float:
        from sacrebleu.metrics.chrf import CHRF

        return float(CHRF().sentence_score(reply, references).score) / 100


class Rouge(_Overlap, frozen=True):
    """ROUGE's F-measure, from 0 to 1: how far the reply's words match the expected text's."""

    title: ClassVar[str] = "ROUGE"
    library: ClassVar[tuple[str, str]] = "rouge_score.rouge_scorer", "rouge-score"

    n: Annotated[int, about("Count sequences of n words. Default: ROUGE-L.", ge=1, le=9)] | None = (
        None
    )

    def measure(self, reply: str, references: list[str]) -> float:
        words = _words(reply)
        return max(self._against(words, _words(reference)) for reference in references)

    def _against(self, reply: list[str], reference: list[str]) -> float:
        if self.n is None and len(reply) * len(reference) > _LARGEST_TABLE:
            from rapidfuzz.distance import LCSseq

            return 2 * LCSseq.similarity(reply, reference) / (len(reply) + len(reference))
        kind = f"rouge{self.n or 'L'}"
        scores = _rouge(kind).score(" ".join(reference), " ".join(reply))
        return float(scores[kind].fmeasure)


def _words(text: str) -> list[str]:
    """The words of any script. rouge-score's own tokenizer keeps only a to z and digits."""
    import regex

    spaced = spaced_out(plain_forms(text).lower())
    return regex.findall(r"[\p{L}\p{M}\p{Nd}]+", spaced)


class _AtSpaces:
    """A tokenizer for rouge-score, for text whose words have been found already."""

    tokenize = staticmethod(str.split)


@functools.cache
def _rouge(kind: str) -> Any:
    from rouge_score.rouge_scorer import RougeScorer  # type: ignore[import-untyped]

    return RougeScorer([kind], tokenizer=_AtSpaces())


@functools.cache
def _bleu() -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(effective_order=True)
