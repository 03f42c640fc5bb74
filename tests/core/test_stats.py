"""The statistics against SciPy and statsmodels, and in simulation.

`python tests/test_stats.py` prints the figures in docs/statistics.md.
"""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from llmeval.core import stats
from llmeval.core.rules import Rule

shares = st.integers(0, 5).map(lambda passes: passes / 5)
differences = st.builds(lambda a, b: a - b, shares, shares)


@pytest.mark.parametrize(("passes", "cases"), [(0, 2), (2, 2), (0, 10), (8, 10), (371, 660)])
def test_with_one_try_the_interval_is_agresti_coull_with_students_quantile(passes, cases):
    pad = scipy_stats.norm.ppf(0.975) ** 2
    alpha = 2 * scipy_stats.norm.sf(scipy_stats.t.ppf(0.975, cases + pad - 1))
    expected = proportion_confint(passes + pad / 2, cases + pad, alpha, method="normal")
    found = stats.mean_interval([1] * passes + [0] * (cases - passes))
    assert found == pytest.approx(expected, abs=0.3 / cases**2)


@pytest.mark.parametrize("cases", [*range(2, 41), 100])
def test_with_one_try_the_interval_covers_every_true_rate(cases):
    rates, passes = np.linspace(0.001, 0.999, 999), np.arange(cases + 1)
    ends = np.array([stats.mean_interval({1: n, 0: cases - n}) for n in passes.tolist()])
    covers = (ends[:, :1] <= rates) & (rates <= ends[:, 1:])
    assert (scipy_stats.binom.pmf(passes[:, None], cases, rates) * covers).sum(0).min() >= 0.935


def test_on_many_cases_the_intervals_are_students():
    before, after = np.random.default_rng(0).binomial(5, [[0.6], [0.7]], (2, 3000)) / 5
    expected = scipy_stats.ttest_1samp(before, 0).confidence_interval()
    assert stats.mean_interval(before.tolist()) == pytest.approx(expected, abs=3e-4)
    expected = scipy_stats.ttest_rel(after, before).confidence_interval()
    assert stats.paired((after - before).tolist()).interval == pytest.approx(expected, abs=3e-4)


def test_too_few_cases_give_no_interval():
    assert stats.mean([]) is stats.mean_interval([]) is stats.mean_interval([0.8]) is None
    assert stats.paired([1]) == stats.Difference(1, None, 1)


@given(st.lists(shares, min_size=2, max_size=60))
def test_an_interval_holds_its_mean_and_is_never_a_point(values):
    low, high = stats.mean_interval(values)
    assert 0 <= low <= stats.mean(values) <= high <= 1
    assert high - low > 0.02
    assert stats.mean_interval(Counter(reversed(values))) == (low, high)


@pytest.mark.parametrize(
    ("fixed", "broken"), [(0, 0), (5, 0), (6, 0), (14, 2), (3, 3), (90, 120), (15_000, 15_400)]
)
def test_with_one_try_the_p_value_is_mcnemars(fixed, broken):
    expected = mcnemar([[50, fixed], [broken, 50]], exact=True).pvalue
    found = stats.paired({1: fixed, -1: broken, 0: 100}).p_value
    assert found == pytest.approx(expected, rel=1e-3 if fixed > 1000 else 1e-9)


@pytest.mark.parametrize("tries", [3, 5, 17])
@pytest.mark.parametrize("seed", range(3))
def test_with_several_tries_the_p_value_is_the_permutation_tests(tries, seed):
    before, after = np.random.default_rng(seed).binomial(tries, [[0.5], [0.65]], (2, 11))
    expected = scipy_stats.permutation_test([after - before], np.sum, permutation_type="samples")
    found = stats.paired((after / tries - before / tries).tolist())
    assert found.p_value == pytest.approx(expected.pvalue)


def test_on_many_cases_the_p_value_is_the_paired_t_tests():
    before, after = np.random.default_rng(1).binomial(5, [[0.6], [0.61]], (2, 4000)) / 5
    expected = scipy_stats.ttest_rel(after, before).pvalue
    assert stats.paired((after - before).tolist()).p_value == pytest.approx(expected, rel=0.05)


@given(st.lists(differences, min_size=2, max_size=40))
def test_a_difference_agrees_with_itself_and_its_mirror(values):
    found, mirrored = stats.paired(values), stats.paired(-value for value in values)
    low, high = found.interval
    assert -1 <= low <= found.mean <= high <= 1
    assert low <= 0 <= high if found.p_value >= stats.ALPHA else low * high >= 0
    assert (mirrored.mean, mirrored.p_value) == (-found.mean, found.p_value)


@pytest.mark.parametrize("p_values", [[0.04], [0.5, 0.01, 0.011, 0.03], [0.02, 0.02, 0, 1]])
@pytest.mark.parametrize("others", [0, 3])
def test_holm_is_statsmodels(p_values, others):
    expected = multipletests(p_values + [1] * others, method="holm")[1][: len(p_values)]
    assert stats.holm(p_values, len(p_values) + others) == pytest.approx(expected)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=40), st.sampled_from([0, 0.5, 0.95, 1]))
def test_percentiles_are_numpys(values, share):
    assert stats.percentile(values, share) == pytest.approx(np.quantile(values, share))


@pytest.mark.parametrize("rule", [Rule(need, n) for n in (1, 4, 5, 7) for need in range(1, n + 1)])
@pytest.mark.parametrize("chance", [0.2, 0.85])
def test_estimates_under_early_stopping_are_exactly_unbiased(rule, chance):
    for k in range(1, rule.to_settle(0, 0) + 1):
        all_pass = all_fail = 0
        for tries in itertools.product([True, False], repeat=rule.total):
            weight = math.prod(chance if passed else 1 - chance for passed in tries)
            fair = tries[: stats.fair_tries(tries, rule)]
            all_pass += weight * stats.all_of(k, sum(fair), len(fair))
            all_fail += weight * stats.all_of(k, len(fair) - sum(fair), len(fair))
        assert (all_pass, all_fail) == pytest.approx((chance**k, (1 - chance) ** k))


# Cases, tries, true pass rate, and the correlation between two tries of one case.
WORLDS = list(
    itertools.product((5, 10, 30, 200), (1, 5), (0.02, 0.3, 0.5, 0.8, 0.95), (0.1, 0.5, 0.9))
)


def chances(random, rate, correlation, shape):
    size = 1 / correlation - 1
    return random.beta(rate * size, (1 - rate) * size, shape)


def coverage(cases, tries, rate, correlation, repeats):
    random = np.random.default_rng(cases)
    runs = random.binomial(tries, chances(random, rate, correlation, (repeats, cases))) / tries
    return np.mean([low <= rate <= high for low, high in map(stats.mean_interval, runs.tolist())])


def comparisons(cases, tries, rate, correlation, repeats, broken=0.0):
    """Two variants that are the same, but for a share of cases that the second always fails."""
    random = np.random.default_rng(cases)
    before = chances(random, rate, correlation, (repeats, cases))
    after = before * (random.random(before.shape) >= broken)
    runs = (random.binomial(tries, after) - random.binomial(tries, before)) / tries
    return [stats.paired(run) for run in runs.tolist()]


def alarms(results):
    return np.mean([result.p_value < stats.ALPHA for result in results])


def difference_coverage(cases, tries, rate, correlation, repeats):
    results = comparisons(cases, tries, rate, correlation, repeats, broken=0.1)
    return np.mean([r.interval[0] <= -0.1 * rate <= r.interval[1] for r in results])


SOME_WORLDS = [(5, 5, 0.8, 0.9), (10, 1, 0.3, 0.5), (30, 5, 0.95, 0.5), (100, 5, 0.5, 0.5)]


@pytest.mark.parametrize("world", SOME_WORLDS)
def test_intervals_cover_the_truth_with_correlated_tries(world):
    assert 0.93 <= coverage(*world, repeats=3000) < 0.995
    assert difference_coverage(*world, repeats=1000) >= 0.93


@pytest.mark.parametrize("world", SOME_WORLDS)
def test_identical_variants_seldom_differ(world):
    assert alarms(comparisons(*world, repeats=2000)) <= 0.06


@pytest.mark.parametrize("tries", [1, 5])
def test_the_number_of_cases_needed_finds_the_difference(tries):
    random = np.random.default_rng(0)
    before = chances(random, 0.8, 0.5, 20_000)
    after = before * (random.random(before.shape) >= 0.1)
    seen = Counter(
        ((random.binomial(tries, after) - random.binomial(tries, before)) / tries).tolist()
    )
    needed = math.ceil(stats.cases_needed({x: n / 1000 for x, n in seen.items()}, -0.08))
    assert 0.7 <= alarms(comparisons(needed, tries, 0.8, 0.5, 500, broken=0.1)) <= 0.92


if __name__ == "__main__":
    for name, measure in {
        "pass rate covered": coverage,
        "difference covered": difference_coverage,
        "false alarms": lambda *world: alarms(comparisons(*world)),
    }.items():
        found = {world: measure(*world, 4000) for world in WORLDS}
        low, high = min(found, key=found.get), max(found, key=found.get)
        print(f"{name}: mean {np.mean(list(found.values())):.1%},", end=" ")
        print(f"lowest {found[low]:.1%} at {low}, highest {found[high]:.1%} at {high}")
