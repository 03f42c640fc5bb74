"""The whole regression gate, on simulated runs in which nothing got worse.

`python -m tests.analysis.test_false_alarms [RUNS]` prints the rate of false alarms for each kind.
"""

import random
import sys
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from llmeval.analysis import sequential
from llmeval.analysis.compare import compare
from llmeval.analysis.pairing import Side
from llmeval.analysis.watching import Watcher
from llmeval.core.rules import Rule
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.types import Case, Entry, Score, Try

RUN = RunInfo(
    id=1,
    started="",
    finished="",
    state="finished",
    origin="run",
    source=None,
    overrides=[],
    notices=[],
)


@dataclass
class Setting:
    cases: int = 100
    tries: tuple[int, int] = (1, 1)
    rates: tuple[float, float] = (0.5, 0.5)
    """Each case's chance of a pass is drawn from this range."""
    redrawn: bool = False
    """Another model: it finds other cases hard, and is as good on average."""
    gain: float = 0
    metrics: int = 0
    variants: int = 1
    errors: float = 0
    early_stop: bool = False
    biased: bool = False
    """Errors strike only the new side's tries that would have passed."""
    budget: bool = False
    """The run is cut short and resumed at each quarter."""


SETTINGS = {
    "20 cases": Setting(cases=20),
    "30 cases": Setting(cases=30),
    "100 cases": Setting(),
    "1,000 cases": Setting(cases=1000),
    "Another model, as good": Setting(rates=(0, 1), redrawn=True),
    "Another model, half a point better": Setting(rates=(0, 0.99), redrawn=True, gain=0.005),
    "Five metrics with scores": Setting(cases=50, metrics=5),
    "Four variants": Setting(cases=50, variants=4),
    "Five tries, a tenth of them errors": Setting(cases=50, tries=(5, 5), errors=0.1),
    "Five tries with `early_stop`": Setting(cases=50, tries=(5, 5), early_stop=True),
    "One try, then five": Setting(cases=25, tries=(1, 5), rates=(0.9, 0.9)),
    "A fifth of the new passes are errors": Setting(errors=0.2, biased=True),
    "The same, stopped by a budget three times": Setting(errors=0.2, biased=True, budget=True),
}


def simulated_entry(rng, setting, variant, position, rate, spared):
    tries = []
    for number in range(1, variant.rule.total + 1):
        status = "pass" if rng.random() < rate else "fail"
        if rng.random() < setting.errors and status not in spared:
            status = "error"
        values = [rng.random() ** 3 for _ in range(setting.metrics)]
        scores = [Score(f"m{n}", "pass", x, "", x, (0, 1)) for n, x in enumerate(values)]
        tries.append(Try(number, status, None, tuple(scores)))
        if setting.early_stop and variant.verdict_so_far(tries) != "inconclusive":
            break
    case = Case(expected="", position=position, key=str(position))
    return Entry(case, [], tries, variant.verdict_so_far(tries))


def simulated_side(rng, setting, side, rates):
    variants = [
        VariantInfo(
            prompt="p",
            model="m",
            label=str(n),
            rule=Rule.parse("majority", setting.tries[side]),
            rule_name="majority",
            early_stop=setting.early_stop,
        )
        for n in range(setting.variants)
    ]
    spared = [("pass", "fail"), ("fail",)][side] if setting.biased else ()
    entries = {
        v.label: [simulated_entry(rng, setting, v, n, p, spared) for n, p in enumerate(rates)]
        for v in variants
    }
    return Side(str(side), replace(RUN, id=side), variants, lambda v: iter(entries[v.label]))


def raises_alarm(rng, setting):
    """The cases are drawn at random, so they need no shuffling."""
    rates = [rng.uniform(*setting.rates) for _ in range(setting.cases)]
    before = simulated_side(rng, setting, 0, rates)
    if setting.redrawn:
        rates = [rng.uniform(*setting.rates) for _ in rates]
    after = simulated_side(rng, setting, 1, [rate + setting.gain for rate in rates])
    watcher, labels = Watcher(before, after), [variant.label for variant in after.variants]
    stopped = replace(after, run=replace(after.run, state="stopped"))
    for count, row in enumerate(zip(*map(after.entries, after.variants), strict=True), 1):
        if watcher.take(dict(zip(labels, row, strict=True))):
            return True
        if setting.budget and count % (setting.cases // 4) == 0 and count < setting.cases:
            so_far = replace(stopped, entries=lambda v, n=count: iter([*after.entries(v)][:n]))
            if compare(before, so_far, watcher.looks()).verdict == "fail":
                return True
    if setting.budget:  # resuming mends the errors
        after = simulated_mending(after)
    return compare(before, after, watcher.looks()).verdict == "fail"


def simulated_mending(side):
    def entries(variant):
        for entry in side.entries(variant):
            tries = [replace(t, status="pass") if t.status == "error" else t for t in entry.tries]
            yield replace(entry, tries=tries, verdict=variant.verdict_so_far(tries))

    return replace(side, entries=entries)


def alarms(setting, runs):
    rng = random.Random(0)
    return sum(raises_alarm(rng, setting) for _ in range(runs))


def test_false_alarms_stay_within_the_promise():
    settings = [
        Setting(cases=25),
        Setting(cases=25, rates=(0, 1), redrawn=True),
        Setting(cases=12, metrics=3),
        SETTINGS["One try, then five"],
    ]
    assert sum(alarms(setting, 150) for setting in settings) <= 0.025 * 600


def test_a_real_fall_raises_the_alarm():
    assert alarms(Setting(rates=(0.8, 0.8), gain=-0.35), 20) == 20


def test_looking_after_every_case_stays_within_its_share():
    rng, proofs = random.Random(0), 0
    for _ in range(1000):
        evidence = sequential.Evidence()
        while evidence.cases < 100 and not sequential.is_proven(evidence, 1):
            evidence = sequential.after_case(evidence, rng.choice([-1, 1]))
        proofs += sequential.is_proven(evidence, 1)
    assert proofs <= 1000 * sequential.EARLY_ALARMS


@given(st.lists(st.floats(-1, 1), max_size=40), st.floats(0, 1))
def test_a_fair_case_leaves_the_expected_wealth_as_it_was(falls, size):
    evidence = sequential.Evidence()
    for fall in falls:
        evidence = sequential.after_case(evidence, fall)
    either = [sequential.after_case(evidence, fall).wealth for fall in (size, -size)]
    assert sum(either) / 2 == pytest.approx(evidence.wealth)
    assert sequential.round_size(evidence, 1) >= 10


if __name__ == "__main__":
    RUNS = int(sys.argv[1]) if sys.argv[1:] else 2000
    for name, chosen in SETTINGS.items():
        print(f"| {name} | {alarms(chosen, RUNS) / RUNS:.1%} |", flush=True)
