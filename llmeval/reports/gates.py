"""How the setting `gates` came out, in words."""

from collections.abc import Iterator, Sequence

from llmeval.analysis.summary import GateSummary, Summary, VariantSummary
from llmeval.core.errors import plural
from llmeval.reports.blocks import Note

_MOST_NOTES = 10
_STANDINGS = {"pass": "holds", "fail": "fails", "inconclusive": "is left open"}


def sentence(result: GateSummary, variant: str = "") -> str:
    """`The gate "tags safety, min_pass_rate 1" fails: 3 of 5 cases passed.`"""
    facts = []
    if result.passed is not None:
        facts.append(f"{result.passed:,} of {plural(result.cases, 'case')} passed")
    if result.mean is not None:
        facts.append(f"the mean is {result.mean:.6g}")
    if result.open_cases:
        facts.append(f"{result.open_cases:,} of {plural(result.cases, 'case')} lacked a result")
    where = f" for {variant}" if variant else ""
    found = ", and ".join(facts) or "no case has its metric"
    return f'The gate "{result.gate.label}" {_STANDINGS[result.verdict]}{where}: {found}.'


def gate_notes(variants: Sequence[VariantSummary], limit: int = _MOST_NOTES) -> Iterator[Note]:
    """Each gate that does not hold, failures first; or else that all do."""
    results = [(gate, variant.info.name) for variant in variants for gate in variant.gates]
    unmet = [(gate, label) for gate, label in results if gate.verdict != "pass"]
    unmet.sort(key=lambda pair: pair[0].verdict != "fail")
    for gate, label in unmet[:limit]:
        yield Note(sentence(gate, label if len(variants) > 1 else ""), gate.verdict)
    if more := unmet[limit:]:
        yield Note(f"The JSON report has {plural(len(more), 'more gate')} not met.", "muted")
    if results and not unmet:
        yield Note(sentence(results[0][0]) if len(results) == 1 else "Every gate holds.", "muted")


def failed_gates(summary: Summary) -> str:
    """For the verdict's sentence, which would otherwise speak only of cases: ` 1 gate failed.`"""
    failed = sum(gate.verdict == "fail" for variant in summary.variants for gate in variant.gates)
    return f" {plural(failed, 'gate')} failed." if failed else ""
