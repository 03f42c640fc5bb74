"""What a reviewer reads, and the key under which their review of it is kept."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from llmeval.core.jsontext import as_text, digest
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case, Entry, Message, Reply, Try, posed
from llmeval.reports.details import reply_text


class Exchange(NamedTuple):
    """The key is made from these texts alone, so that an exported review can be checked anywhere.

    A change to their wording therefore parts every stored review from its reply.
    """

    prompt: str
    reply: str

    @classmethod
    def of(cls, case: Case, messages: list[Message], reply: Reply) -> "Exchange":
        """`messages` lead up to the reply. Without any, the case's input stands for them."""
        if not messages:  # moving a dataset's columns must not lose its reviews
            case = replace(case, input=dict(sorted(case.input.items())))
        return cls(posed([_in_words(message) for message in messages], case), reply_text(reply))

    @property
    def key(self) -> str:
        """The letter keeps a spreadsheet from reading it as a number."""
        return "r" + digest(self)


def _in_words(message: Message) -> Message:
    lines = [message["content"]] if message.get("content") else []
    lines += [f"[image {i['file']}, {i['sha256'][:12]}]" for i in message.get("images", ())]
    lines += [f"[calls {as_text(call)}]" for call in message.get("tool_calls", ())]
    return {"role": message["role"], "content": "\n".join(lines)}


def exchanges(variant: VariantInfo, entry: Entry) -> Iterator[tuple[Try, Exchange]]:
    """Each try that has a usable reply, with all of the conversation before that reply."""
    case = entry.case
    if not entry.messages:
        case = replace(case, input=variant.settings.get("vars", {}) | case.input)
    for attempt in entry.tries:
        if (reply := attempt.reply) and not reply.error:
            messages = list(entry.messages)
            script = case.turns[len(case.turns) - len(reply.earlier) :]
            for said, turn in zip(reply.earlier, script, strict=False):
                messages.append({"role": "assistant", "content": said.text})
                messages.append({"role": "user", "content": turn.user})
            yield attempt, Exchange.of(case, messages, reply)
