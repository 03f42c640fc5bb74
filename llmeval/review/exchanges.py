"""What a reviewer reads, and the key under which their review of it is kept."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from llmeval.core import keys, transcript
from llmeval.core.jsontext import as_text
from llmeval.core.runs import VariantInfo
from llmeval.core.transcript import Passage
from llmeval.core.types import Case, Entry, Message, Reply, Try, posed, with_only


class Exchange(NamedTuple):
    """A reply and what led to it, in words.

    The key is made from `prompt` and `reply` alone, so that an exported review can be checked
    anywhere. Their wording is therefore part of the store's format, and a golden test holds it.
    """

    prompt: str
    """The messages, what has been said since, and the tools and retrievals that were used."""
    reply: str
    fuller_prompt: str = ""
    """The whole transcript before the reply, where that says more."""

    @classmethod
    def of(cls, case: Case, messages: list[Message], reply: Reply) -> "Exchange":
        """The exchange for a reply to the opening `messages`, or with none, to the case's input."""
        if not messages:  # moving a dataset's columns must not lose its reviews
            case = replace(case, input=dict(sorted(case.input.items())))
        question = [_in_words(message) for message in posed(messages, case)]
        reply = transcript.without_given_context(reply, case)
        *steps, last = transcript.transcript([], reply)
        prompt = transcript.as_paragraphs([*question, *_keyed_steps(case, reply)])
        whole = transcript.as_paragraphs([*question, *steps]) if steps else prompt
        return cls(prompt, last.text, "" if whole == prompt else whole)

    @property
    def key(self) -> str:
        return keys.review_key(self.prompt, self.reply)

    @property
    def shown(self) -> tuple[str, str]:
        """What a reviewer or a judge reads: all that led to the reply, and the reply."""
        return self.fuller_prompt or self.prompt, self.reply


def _in_words(message: Message) -> Passage:
    lines = [message["content"]] if message.get("content") else []
    lines += [f"[image {i['file']}, {i['sha256'][:12]}]" for i in message.get("images", ())]
    lines += [f"[calls {as_text(call)}]" for call in message.get("tool_calls", ())]
    return Passage(message["role"], "\n".join(lines))


def _keyed_steps(case: Case, reply: Reply) -> Iterator[Passage]:
    """The steps that tell two exchanges apart.

    An application's own model calls do not, and nor do tools that a scripted turn only asked for:
    reviews that were given before those were recorded must still find their replies.
    """
    if reply.steps is None and reply.context is None:
        return
    moments = transcript.moments([], reply)
    for moment, following in zip(moments, [*moments[1:], None], strict=True):
        steps = transcript.leading_steps(moment.reply)
        if following and not case.turns:
            steps = transcript.whole_steps(moment.reply)
        yield from transcript.step_passages([s for s in steps if s.kind in ("tool", "retrieval")])
        if following:
            yield from (Passage(said["role"], said["content"]) for said in following.messages[-2:])


def exchanges(variant: VariantInfo, entry: Entry) -> Iterator[tuple[Try, Exchange]]:
    """Each try that has a usable reply, with all that led to that reply."""
    case = _as_asked(variant, entry)
    for attempt in entry.tries:
        if (reply := attempt.reply) and not reply.error:
            yield attempt, Exchange.of(case, entry.messages, reply)


def passages(variant: VariantInfo, entry: Entry, attempt: Try) -> list[Passage]:
    """A try's exchange with each speaker apart, for a page. The last passage is the reply."""
    assert attempt.reply
    case = _as_asked(variant, entry)
    steps = transcript.transcript([], transcript.without_given_context(attempt.reply, case))
    return [*map(_in_words, posed(entry.messages, case)), *steps]


def _as_asked(variant: VariantInfo, entry: Entry) -> Case:
    """A case with the variables that stand for its question, if it has no prompt."""
    if entry.messages:
        return entry.case
    case = with_only(entry.case, variant.settings.get("inputs"))
    return replace(case, input=variant.settings.get("vars", {}) | case.input)
