"""Runs as JUnit XML: a suite for each variant and a test for each case.

A failed case is a failure, an inconclusive one an error, and one marked `skip` is skipped.
"""

import itertools
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from llmeval.analysis.entries import is_truncated
from llmeval.analysis.summary import Summary, VariantSummary
from llmeval.core.types import Entry
from llmeval.reports import details, gates, outline
from llmeval.reports.wording import visible
from llmeval.store import Store

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_BATCH = 500  # tests that are in memory at once
_IN_MEMORY = 2**22  # bytes of XML, beyond which it waits in a temporary file


class _Suite(NamedTuple):
    """A suite whose tests have been written aside, as their counts must come before them."""

    name: str
    counts: Counter[str]
    sizes: list[int]
    """The length in bytes of each batch."""


def junit(store: Store, summaries: Sequence[Summary]) -> Iterator[str]:
    """One document. A run that is not a pass always has a failure or an error in it."""
    with tempfile.SpooledTemporaryFile(_IN_MEMORY) as aside:
        suites = [_written(name, parts, aside) for name, parts in _suites(store, summaries)]
        total = sum((suite.counts for suite in suites), Counter[str]())
        # junit-10.xsd allows `skipped` only on a suite.
        root = _opening("testsuites", "llmeval", total, ("tests", "failures", "errors"))
        yield f'<?xml version="1.0" encoding="utf-8"?>\n{root}\n'
        aside.seek(0)
        for suite in suites:
            yield f"  {_opening('testsuite', suite.name, suite.counts, tuple(_COUNTED))}\n"
            yield from (aside.read(size).decode() for size in suite.sizes)
            yield "  </testsuite>\n"
        yield "</testsuites>\n"


def _opening(tag: str, name: str, counts: Counter[str], attributes: Sequence[str]) -> str:
    figures = {attribute: str(counts[attribute]) for attribute in attributes}
    element = Element(tag, {"name": visible(name), **figures})
    return tostring(element, encoding="unicode").removesuffix(" />") + ">"


def _written(name: str, parts: Iterator[Element], aside: IO[bytes]) -> _Suite:
    suite = _Suite(name, Counter(), [])
    while elements := list(itertools.islice(parts, _BATCH)):
        batch = Element("batch")
        batch.extend(elements)
        for attribute, tag in _COUNTED.items():
            suite.counts[attribute] += len(list(batch.iter(tag)))
        indent(batch, level=1)
        text = tostring(batch, encoding="unicode")
        lines = text.removeprefix("<batch>\n").removesuffix("  </batch>")
        suite.sizes.append(aside.write(lines.encode(errors="replace")))
    return suite


def _suites(store: Store, summaries: Sequence[Summary]) -> Iterator[tuple[str, Iterator[Element]]]:
    for summary in summaries:
        prefix = f"run {summary.run.id}: " if len(summaries) > 1 else ""
        for variant in summary.variants:
            # CI follows a test by its class, and a label stays the same when the sweep grows.
            group = visible(prefix + variant.info.label)
            yield prefix + variant.info.name, _tests(store, variant, group)
        if partial := outline.partial(store, summary.run):
            name, message = f"run {summary.run.id}", " ".join([partial, *summary.run.notices])
            yield name, iter([_error(name, "finished", message)])


def _tests(store: Store, variant: VariantSummary, group: str) -> Iterator[Element]:
    if variant.truncated_tries:
        properties, count = Element("properties"), str(variant.truncated_tries)
        SubElement(properties, "property", name="truncated_tries", value=count)
        yield properties
    for entry in store.entries(variant.info, messages=False):
        yield _case(group, variant, entry)
    for gate in variant.gates:
        test = _test(group, f"gate: {gate.gate.label}")
        if gate.verdict != "pass":
            tag = "failure" if gate.verdict == "fail" else "error"
            SubElement(test, tag, message=visible(gates.sentence(gate)))
        yield test
    gates_hold = all(gate.verdict == "pass" for gate in variant.gates)
    if not variant.gating and variant.verdict != "pass" and gates_hold:
        yield _error(group, "has replies", "It has no usable reply, or is unfinished.")


def _test(group: str, name: str) -> Element:
    return Element("testcase", name=visible(name), classname=group)


def _error(group: str, name: str, message: str) -> Element:
    test = _test(group, name)
    SubElement(test, "error", message=visible(message))
    return test


def _case(group: str, variant: VariantSummary, entry: Entry) -> Element:
    test = _test(group, details.case_name(entry.case))
    seconds = sum(attempt.reply.latency or 0 for attempt in entry.tries if attempt.reply)
    test.set("time", f"{seconds:.3f}")
    if entry.verdict != "pass" or entry.case.skip:
        _add_outcome(test, variant, entry)
    if truncated := sum(map(is_truncated, entry.tries)):
        SubElement(test, "system-out").text = outline.truncation(truncated)
    return test


def _add_outcome(test: Element, variant: VariantSummary, entry: Entry) -> None:
    rows = details.explain(variant.info, entry).rows
    why = [text for label, text in rows if label.startswith(("  why", "error"))]
    tag = "skipped" if entry.case.skip else "failure" if entry.verdict == "fail" else "error"
    outcome = SubElement(test, tag, message=visible(": ".join([rows[0][1], *why[:1]])))
    outcome.text = visible("\n".join(f"{label}: {text}" for label, text in rows), keep="\n")
