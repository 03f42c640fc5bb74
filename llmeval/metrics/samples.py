"""What a metric is given: one reply, with all that led to it."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec import UNSET, Struct
from msgspec.structs import replace

from llmeval.core import transcript as reading
from llmeval.core.transcript import Moment
from llmeval.core.types import Case, Document, Message, Reply, Step, posed, prompt_text, with_only


class Sample(Struct, frozen=True, gc=False):
    """One reply with everything around it: the one argument of a Python metric.

    A test's metric sees the steps of the whole try, and a turn's own metric those of that turn.

    >>> import llmeval
    >>> def looked_it_up(sample: llmeval.Sample) -> bool:
    ...     return any(step.name == "search" for step in sample.steps)
    >>> def agent(call):
    ...     return llmeval.Reply("Oslo.", steps=[llmeval.Step("tool", "search")])
    >>> llmeval.run_experiment(
    ...     models=agent, prompts="Capital of Norway?", dataset=[{}], metrics=[looked_it_up]
    ... ).passed
    True
    """

    prompt_name: str
    messages: list[Message]
    response: str
    """The answer without any reasoning; structured output is rewritten in its `format`."""
    case: Case
    """With the shared variables in its input."""
    reply: Reply
    data: Any = None
    """The parsed reply, under `structured_output`."""
    inputs: Collection[str] | None = None
    """The variables that the subject got; None for all."""
    before: Sequence[Moment] = ()
    """In a conversation, the replies before this one."""
    earlier_steps: Sequence[Step] | None = None
    """For a check on one turn, the steps of the turns before it. None for one on the whole try."""
    part: str = ""
    """The metric's `of`. Then `data` is what that found, and `response` is the same as text."""

    @property
    def prompt(self) -> str:
        """The messages as one text."""
        return prompt_text(self.messages)

    @property
    def input(self) -> dict[str, Any]:
        """The case's variables, and the shared ones."""
        return self.case.input

    @property
    def expected(self) -> Any:
        """None if the case has no expectation."""
        return None if self.case.expected is UNSET else self.case.expected

    @property
    def steps(self) -> list[Step] | None:
        """What happened after the prompt. None is "not reported", and an empty list is "none"."""
        return reading.steps_of(self.reply)

    @property
    def context(self) -> list[Document] | None:
        """What was retrieved, best first; None if that was not reported."""
        return reading.context_of(self.reply)

    @property
    def state(self) -> Any:
        """How the application said that things stood at the end; None if it did not."""
        return self.reply.state

    def from_the_start(self) -> tuple[Case, list[Message], Reply]:
        """The case as it was asked, the first messages, and the reply with every step since."""
        reply = self.reply
        if self.part:
            steps = (*reading.leading_steps(reply), Step("model", text=self.response))
            reply = replace(reply, text=self.response, steps=steps, tool_calls=())
        if self.earlier_steps:
            reply = replace(reply, steps=(*self.earlier_steps, *reading.whole_steps(reply)))
        opening = self.before[0].messages if self.before else self.messages
        return with_only(self.case, self.inputs), opening, reply

    def transcript(self) -> list[reading.Passage]:
        """The question, and each step up to this reply, in words."""
        case, messages, reply = self.from_the_start()
        return reading.transcript(posed(messages, case), reading.without_given_context(reply, case))

    def earlier_replies(self) -> Iterator["Sample"]:
        """For a check on the whole try, a sample for each reply before the last."""
        for index, moment in enumerate(self.before if self.earlier_steps is None else ()):
            yield _of_turn(self, self.before[:index], moment)


def sample_at(
    prompt_name: str,
    moments: Sequence[Moment],
    reply: Reply,
    case: Case,
    turn: int | None,
    inputs: Collection[str] | None,
) -> Sample:
    """The sample for the scripted turn at this index, or with None, for the whole try."""
    messages, before = moments[-1].messages, moments[:-1]
    whole = Sample(prompt_name, messages, reply.text, case, reply, None, inputs, before)
    if turn is None:
        return whole
    index = len(moments) - (len(case.turns) - turn)  # the prompt may ask before the first turn
    return _of_turn(whole, moments[:index], moments[index])


def _of_turn(whole: Sample, before: Sequence[Moment], moment: Moment) -> Sample:
    return replace(
        whole,
        messages=moment.messages,
        response=moment.reply.text,
        reply=moment.reply,
        data=None,
        before=before,
        earlier_steps=moment.earlier,
    )
