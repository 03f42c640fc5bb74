"""One call of an application, with all that it did and spent on the way."""

import asyncio
import contextlib

from llmeval.core.calls import PaidCall
from llmeval.core.errors import ModelError
from llmeval.core.transcript import model_step
from llmeval.core.types import Reply
from llmeval.engine import context
from llmeval.models import Model, Request
from llmeval.models.replies import checked, with_ending_of_steps
from llmeval.tracing.collector import Collector


async def call_application(model: Model, request: Request, call: PaidCall) -> list[Reply]:
    """Its reply, with the calls that it made through llmeval as steps. Fills in `call`'s cost."""
    rates, outer = model.info.rates, context.RUN_CONTEXT.get()
    collector = Collector(call.purpose, rates.cost if rates else None)
    inner = outer and outer._replace(slot=call.slot, collector=collector)
    try:
        with context.user_code(inner) if inner else contextlib.nullcontext():
            [reported] = await model.generate(request)
    except (ModelError, asyncio.CancelledError) as error:
        spent, is_all = collector.spent_before(error)
        call.cost, call.partial_cost = (spent, 0) if is_all else (None, spent)
        if collector.stopped and isinstance(error, ModelError):
            raise collector.stopped from None
        raise
    reply, call.cost = collector.finish(reported)
    if collector.stopped:  # whatever it answered, it did so without a call that it needed
        raise collector.stopped
    # A model's reply that it passes on has been checked against the limit of that call.
    if collector.returned_a_call(reported):
        return [reply]
    through_llmeval = [model_step(said, name) for name, said in collector.calls]
    return checked([with_ending_of_steps(reply, through_llmeval)], model.settings.token_limit)
