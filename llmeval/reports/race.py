"""What a race's result says, and its standings while it is on."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from llmeval.core.errors import listed, plural
from llmeval.optimize.race import RISK
from llmeval.optimize.standings import RaceResult, Standing
from llmeval.reports import wording
from llmeval.reports.blocks import Banner, Block, Heading, Note, Table
from llmeval.reports.wording import dollars, percent

_MOST_CAUSES = 5
_STANDINGS = {
    "winner": "winner",
    "remaining": "not ruled out",
    "dropped": "dropped",
    "disqualified": "breaks a gate",
}


def promise(within: float) -> str:
    """Such as `within 1 point of the best`."""
    if not within:
        return "at least as good as every other variant"
    return f"within {within:g} point{'' if within == 1 else 's'} of the best"


def standings_table(standings: Sequence[Standing]) -> Table:
    """A row for each variant. A dropped variant's count of cases is when it was dropped."""
    rows = [
        {
            "Variant": standing.name,
            "Standing": _STANDINGS[standing.state],
            "After cases": f"{standing.cases:,}",
            "Pass rate so far": percent(standing.pass_rate),
            "No score": f"{standing.unscored_tries:,}" if standing.unscored_tries else "-",
        }
        for standing in standings
    ]
    return Table.of(rows, names=2)


def progress_line(standings: Sequence[Standing], cases: int, tries: int) -> str:
    """Where a race stands, in one line."""
    leader = standings[0]
    left = sum(standing.state in ("winner", "remaining") for standing in standings)
    line = f"{leader.cases:,} of {plural(cases, 'case')}, {plural(tries, 'try')}: "
    line += f"{left:,} of {len(standings):,} variants left"
    if leader.pass_rate is None:
        return line
    return f"{line}, led by {leader.name} ({percent(leader.pass_rate)})"


def race_blocks(result: RaceResult, root: Path, *, answer_first: bool) -> Iterator[Block]:
    """The standings and the answer. A terminal has the answer last, where scrolling stops."""
    table, answer = standings_table(result.standings), _answer(result, root)
    yield Heading(f"Run {result.run}, a race of {plural(len(result.standings), 'variant')}")
    yield from (*answer, table) if answer_first else (table, *answer)


def _answer(result: RaceResult, root: Path) -> Iterator[Block]:
    leader = result.standings[0]
    yield _banner(result)
    if result.winner is not None:
        if rivals := [s.name for s in result.standings if s.state == "remaining"]:
            yield Note(f"It is not shown to be better than {listed(rivals)}.")
        if leader.pass_rate == 0:
            yield Note("No try of the winner passed. Check the metrics.", "inconclusive")
    yield from map(Note, result.gates)
    yield Note(_spending(result))
    for cause, tries in list(result.errors.items())[:_MOST_CAUSES]:
        text = f"{plural(tries, 'try')} had no score: {wording.shortened(cause, 600)}"
        yield Note(text, "inconclusive")
    for notice in result.notices:
        yield Note(f"Note: {notice}", "inconclusive")
    if leader.state == "disqualified":
        command = wording.command(f"report {result.run}", root)
        yield Note(f'"{command}" shows the cases that failed.', "muted")
    elif result.winner is None:
        command = wording.command(f"race --resume {result.run}", root)
        yield Note(f'Remove the cause, and go on with "{command}". No reply is paid for twice.')
    elif leader.cases < result.cases:
        text = "Each rate covers only the cases seen, and the winner's tends to be too high."
        yield Note(f'{text} "llmeval run" says whether a variant passes.', "muted")


def _banner(result: RaceResult) -> Banner:
    leader, cases = result.standings[0], plural(result.cases, "case")
    if leader.state == "disqualified":  # they come last
        return Banner("NO WINNER", "Every variant breaks a gate.", "fail")
    claim = promise(result.within)
    if result.winner is None:
        gated = " and to hold its gates" if result.gates else ""
        text = f"After {leader.cases:,} of {cases}, no variant is shown to be {claim}{gated}."
        return Banner("NO WINNER", text, "inconclusive")
    text = f"{leader.name} is {claim} on the {cases}, with {1 - RISK:.0%} confidence."
    if out := [s.name for s in result.standings if s.state == "disqualified"]:
        text += f" That leaves out {listed(out)}, for breaking a gate."
    return Banner("WINNER", text, "")


def _spending(result: RaceResult) -> str:
    """Only a race with a winner has saved anything."""
    share = result.tries / result.full_tries
    shown_share = f"{share:.1%}" if 0.01 <= share < 0.1 else percent(share)
    text = f"Made {result.tries:,} of {plural(result.full_tries, 'try')} ({shown_share})"
    if result.cost:
        text += f" for {dollars(result.cost)}"
    if result.winner is not None and (saved := result.full_tries - result.tries):
        text += f", which saved {plural(saved, 'try')}"
        if result.saved_cost:
            text += f" and about {dollars(result.saved_cost)}"
    return text + "."
