"""A race names a wrong winner at most one time in twenty, whatever is not scored."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmeval.optimize.betting import Bet
from llmeval.optimize.race import CaseScore, Race

PASS, FAIL, UNKNOWN = CaseScore(1, 1), CaseScore(0, 0), CaseScore(0, 1)


def played(columns, within=0.01):
    race = Race(list(columns), len(columns["best"]), within)
    while race.seen < race.cases and not (race.winner or race.obstacle):
        race.add({label: scores[race.seen] for label, scores in columns.items()})
    return race


def column(chance, passes, unknown=0, cases=150):
    scores = [PASS] * passes + [UNKNOWN] * unknown
    return chance.sample(scores + [FAIL] * (cases - len(scores)), cases)


@pytest.mark.parametrize(("rivals", "times"), [(1, 400), (5, 100)])
def test_rivals_just_outside_the_margin_seldom_win(rivals, times):
    chance, winners = random.Random(0), []
    for _ in range(times):
        columns = {f"rival {n}": column(chance, 98) for n in range(rivals)}
        winners.append(played(columns | {"best": column(chance, 100)}).winner.label)
    assert winners.count("best") >= 0.95 * times


def test_errors_that_hide_the_best_variants_passes_make_no_other_the_winner():
    chance = random.Random(0)
    races = [
        played({"rival": column(chance, 90), "best": column(chance, 70, unknown=30)})
        for _ in range(200)
    ]
    assert sum(race.winner is not None and race.winner.label == "rival" for race in races) <= 10


def test_a_variant_with_some_errors_still_loses_if_they_cannot_save_it():
    chance = random.Random(0)
    race = played({"rival": column(chance, 30, unknown=15), "best": column(chance, 130)})
    assert race.winner.label == "best" and race.seen < 60


def test_a_variant_that_is_never_scored_ends_the_race_soon():
    race = played({"best": [PASS, FAIL] * 500, "broken": [UNKNOWN] * 1000})
    assert (race.winner, race.obstacle.label) == (None, "broken") and race.seen < 30


@pytest.mark.parametrize(("within", "most_seen"), [(0, 2000), (0.01, 700), (0.05, 150)])
def test_an_exact_tie_has_a_winner_and_drops_nobody(within, most_seen):
    race = played({"best": [PASS, FAIL] * 1000, "twin": [PASS, FAIL] * 1000}, within)
    assert (race.winner.label, len(race.survivors)) == ("best", 2) and race.seen <= most_seen


def is_won(first, second, margin, risk=0.2):
    return Bet(first, second, cases=len(first), margin=margin, risk=risk).is_won()


@pytest.mark.parametrize("risk", [0.2, 0.5, 0.8])
@pytest.mark.parametrize(("gains", "losses"), [(7, 7), (5, 9), (11, 3)])
def test_a_false_claim_is_won_in_few_of_all_possible_orders(gains, losses, risk):
    cases, won = gains + losses, []
    for places in itertools.combinations(range(cases), gains):
        first = [float(case in places) for case in range(cases)]
        won.append(is_won(first, [1 - x for x in first], (gains - losses) / cases, risk))
    assert sum(won) <= risk * len(won)


SHARES = st.sampled_from([0, 0.2, 0.5, 1])


@given(st.lists(st.tuples(SHARES, SHARES, SHARES), min_size=1, max_size=40), SHARES, SHARES)
def test_hiding_scores_or_raising_the_margin_wins_no_further_bet(rows, margin, rise):
    first, second, hidden = zip(*rows, strict=True)
    lowered = [score * kept for score, kept in zip(first, hidden, strict=True)]
    assert is_won(lowered, second, rise / 4 - margin) <= is_won(first, second, -margin)
