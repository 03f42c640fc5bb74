"""Runs as JUnit XML: a suite for each variant and a test for each case.

A failed case is a failure, an inconclusive one an error, and one marked `skip` is skipped.
"""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from llmeval.analysis.entries import is_truncated
from llmeval.analysis.summary import Summary, VariantSummary
from llmeval.core.types import Entry
from llmeval.reports import details, gates, outline
from llmeval.reports.wording import visible
from llmeval.store import Store

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit(store: Store, summaries: Sequence[Summary]) -> Iterator[str]:
    """One document. A run that is not a pass always has a failure or an error in it."""
    root = Element("testsuites", name="llmeval")
    for summary in summaries:
        prefix = f"run {summary.run.id}: " if len(summaries) > 1 else ""
        for variant in summary.variants:
            suite = SubElement(root, "testsuite", name=visible(prefix + variant.info.label))
            if variant.truncated_tries:
                count = str(variant.truncated_tries)
                SubElement(
                    SubElement(suite, "properties"), "property", name="truncated_tries", value=count
                )
            for entry in store.entries(variant.info, messages=False):
                _add_case(suite, variant, entry)
            for gate in variant.gates:
                test = _add_test(suite, f"gate: {gate.gate.label}")
                if gate.verdict != "pass":
                    tag = "failure" if gate.verdict == "fail" else "error"
                    SubElement(test, tag, message=visible(gates.sentence(gate)))
            gates_hold = all(gate.verdict == "pass" for gate in variant.gates)
            if not variant.gating and variant.verdict != "pass" and gates_hold:
                _add_error(suite, "has replies", "It has no usable reply, or is unfinished.")
        if partial := outline.partial(store, summary.run):
            suite = SubElement(root, "testsuite", name=f"run {summary.run.id}")
            _add_error(suite, "finished", " ".join([partial, *summary.run.notices]))
    for element in (root, *root):
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    del root.attrib["skipped"]  # junit-10.xsd allows it only on a suite
    indent(root)
    yield f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_test(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", name=visible(name), classname=suite.attrib["name"])


def _add_error(suite: Element, name: str, message: str) -> None:
    SubElement(_add_test(suite, name), "error", message=visible(message))


def _add_case(suite: Element, variant: VariantSummary, entry: Entry) -> None:
    test = _add_test(suite, details.case_name(entry.case))
    seconds = sum(attempt.reply.latency or 0 for attempt in entry.tries if attempt.reply)
    test.set("time", f"{seconds:.3f}")
    if entry.verdict != "pass" or entry.case.skip:
        _add_outcome(test, variant, entry)
    if truncated := sum(map(is_truncated, entry.tries)):
        SubElement(test, "system-out").text = outline.truncation(truncated)


def _add_outcome(test: Element, variant: VariantSummary, entry: Entry) -> None:
    rows = details.explain(variant.info, entry).rows
    why = [text for label, text in rows if label.startswith(("  why", "error"))]
    tag = "skipped" if entry.case.skip else "failure" if entry.verdict == "fail" else "error"
    outcome = SubElement(test, tag, message=visible(": ".join([rows[0][1], *why[:1]])))
    outcome.text = visible("\n".join(f"{label}: {text}" for label, text in rows), keep="\n")
