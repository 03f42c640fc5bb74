"""Runs a plan into a store."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from llmeval import usercode
from llmeval.api.planning import Plan
from llmeval.api.results import Results
from llmeval.core.events import Event, Listener, broadcast
from llmeval.engine import Budget, Engine, Session, Work
from llmeval.store import RunWriter, Store


async def execute(
    plan: Plan,
    store: Store,
    *,
    listeners: Sequence[Listener] = (),
    progress: Listener | None = None,
    notify: Callable[[str], None] | None = None,
    **record: Any,
) -> Results:
    """Run a loaded plan. `record` goes to the `RunWriter`, and `notify` hears of each notice.

    `listeners` hear every event, and `progress` only what the store does. If the run is
    cancelled, the exception's `results` holds what had been done.
    """
    writer = RunWriter(store, [(info, cases) for _, info, cases in plan.items], **record)

    def notice(text: str) -> None:
        writer.notice(text)
        if notify:
            notify(text)

    budget = None
    if plan.budget is not None:
        spent = sum(store.spent(writer.run, p)[0] for p in ("subject", "judge", "assumed"))
        budget = Budget(plan.budget, spent)
    session = Session(writer, notice, budget=budget, cache=plan.cache)
    for warning in plan.warnings:
        session.notice(warning)
    guarded = [_guarded(listener, session) for listener in listeners]
    tell = broadcast([writer, *filter(None, [progress]), *guarded])
    pairs = zip(plan.items, writer.variants, strict=True)
    work = [Work(job, info, cases) for (job, _, cases), info in pairs]
    state = "interrupted"
    try:
        await Engine(session, tell, verbose=bool(listeners)).run(work)
        state = "stopped" if session.stopped else "finished"
    except asyncio.CancelledError as cancelled:
        cancelled.results = Results(store, writer.run)  # type: ignore[attr-defined]
        raise
    finally:
        try:
            await session.close()
            writer.finish(state)
        finally:
            await plan.models.close()
    return Results(store, writer.run)


def _guarded(listener: Listener, session: Session) -> Listener:
    """A listener's fault must not cost the replies in flight."""

    def tell(event: Event) -> None:
        try:
            listener(event)
        except Exception as error:
            session.notice(f"A listener raised {usercode.explain(error)}.")

    return tell
