"""The model `recorded`, which answers with what each case has on record."""

from collections.abc import Sequence

from msgspec.structs import replace

from llmeval.core import jsontext
from llmeval.core import steps as reading
from llmeval.core.errors import ModelError
from llmeval.core.settings import ModelSettings
from llmeval.core.types import Case, Document, Reply
from llmeval.models import catalog
from llmeval.models.applications.reporting import reported_reply
from llmeval.models.base import ModelInfo, Request
from llmeval.models.replies import with_ending_of_steps
from llmeval.usercode import FileChange


class Recorded:
    """Gives each case's own `output`, with its `steps` and `context`."""

    group = 1
    loaded = True
    slots: int | None = 1024
    files: Sequence[FileChange] = ()
    info = ModelInfo(
        name="recorded", kind="recorded", endpoint="recorded", identity="", rates=catalog.FREE
    )

    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings

    def load(self) -> None:
        pass

    async def generate(self, request: Request) -> list[Reply]:
        case = request.case
        if not case or not (case.outputs or recorded_context(case) is not None):
            raise ModelError('"recorded" only replays a case\'s "output".', "fatal")
        recorded = _recorded(case, case.outputs[request.number - 1] if case.outputs else "")
        reply = reported_reply(recorded, request.messages, None, None)
        if reply.steps:  # in a log, a user's message after a reply begins the next turn
            first = next((i for i, s in enumerate(reply.steps) if s.kind == "model"), None)
            steps = (
                replace(step, new_turn=True) if step.kind == "user" and index > first else step
                for index, step in enumerate(reply.steps)
                if first is not None
            )
            reply = replace(reply, steps=tuple(steps) or reply.steps)
        if case.unreported:
            reply = replace(reply, steps=reply.steps or None, unreported=True)
        return [replace(with_ending_of_steps(reply), cost=0.0)]


def _recorded(case: Case, output: str) -> Reply | str:
    """An output that is an assistant's message gives its text and its tool calls."""
    message, context = _assistant_message(output), recorded_context(case)
    if message is None and case.steps is None and context is None:
        return output
    reply = Reply(output, steps=case.steps, context=context)
    if message is None:
        return reply
    try:
        text = reading.message_text(message)
        calls = [reading.read_reported_call(call) for call in reading.listed_calls(message)]
    except ValueError as error:
        raise ModelError(f"the recorded message cannot be read: {error}.") from None
    return replace(reply, text=text, tool_calls=calls, finish_reason=reading.ending_of(message))


def recorded_context(case: Case) -> tuple[Document, ...] | None:
    """A flat row's column `context` is what was retrieved, if it can be read as documents."""
    if case.context is not None or (column := case.input.get("context")) is None:
        return case.context
    try:
        return reading.read_documents(reading.from_cell(column))
    except (TypeError, ValueError):
        return None


def _assistant_message(output: str) -> dict[str, object] | None:
    if '"role"' not in output:
        return None
    try:
        data = jsontext.loads(output)
    except ValueError:
        return None
    has_content = isinstance(data, dict) and data.keys() & {
        "content",
        "tool_calls",
        "function_call",
    }
    return data if has_content and data.get("role") in ("assistant", "ai") else None
