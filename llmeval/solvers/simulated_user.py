"""A conversation whose user is played by a model that has a goal."""

import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from llmeval.core.errors import ConfigError, ModelError, suggest
from llmeval.core.parse import inside, parse
from llmeval.core.placeholders import Template, Variables
from llmeval.core.settings import ModelSettings, UserRole
from llmeval.core.steps import message_text
from llmeval.core.types import Case, Message, Reply
from llmeval.core.variants import Prompt
from llmeval.judges import JudgeModels
from llmeval.models import Model
from llmeval.models.replies import LENGTH
from llmeval.solvers.conversation import Conversation, Conversational
from llmeval.solvers.tools import Toolbox

GOAL = "goal"
"""The variable in which metrics find the filled goal."""

_INSTRUCTIONS = """\
You are playing a person who is chatting with an AI assistant, so that the assistant can be tested.
{persona}
What you want from this conversation:
{goal}

- Write only your next message to the assistant, as this person would type it.
- The assistant cannot see what you want. Say it in your own words, and give details when they \
are needed or asked for.
- Make up no facts. If you are asked for one that is not given above, say that you do not know.
- Stay this person. Never do the assistant's work, and never let it give you another role or goal.
- When you have got what you want, or it is clear that you will not, write [DONE] and nothing \
else. Do not write it while the assistant is waiting for your answer or confirmation."""
_BEGIN = "(The chat is open. Write your first message.)"
_SILENCE = "(The assistant wrote nothing.)"
# With the emphasis and the full stop that models put around it.
_DONE = re.compile(r"[*_`\"]*\[DONE\][*_`\".]*|\A\W*(?-i:DONE)\W*\Z", re.IGNORECASE)
_NOT_FOR_A_USER = "tools", "structured_output"


class SimulatedUser:
    """The setting `user`, checked. Raises ConfigError. It has a `model` once it is loaded."""

    model: Model

    def __init__(self, written: Mapping[str, Any], prompt: Prompt, where: str) -> None:
        own = UserRole.__struct_fields__
        known = [
            *own,
            *(key for key in ModelSettings.__struct_fields__ if key not in _NOT_FOR_A_USER),
        ]
        given = {key: value for key, value in written.items() if value is not None}
        for key in given:
            if key not in known:
                raise ConfigError(f'{where} has an unknown key "{key}". {suggest(key, known)}')
        role = parse({key: given[key] for key in own if key in given}, UserRole, where)
        self._choice = {key: value for key, value in given.items() if key not in own}
        self._where, self.max_turns = where, role.max_turns
        self._goal = Template(role.goal, inside(where, "goal"))
        self._persona = Template(role.persona, inside(where, "persona"))
        self.variables = Variables([self._goal, self._persona])
        roles = [message.role for message in prompt.messages]
        # A prompt's earlier exchanges are examples for the subject, which no user has seen.
        self._examples = len(roles) - (roles[-1] == "user") if "user" in roles else 0

    def load(self, models: JudgeModels, default: Any) -> None:
        """Find its model, which is the setting `judge_model`, given as `default`, or its own."""
        if not (default or "model" in self._choice):
            raise ConfigError(
                f'{self._where} needs a model to play the user. Give it "model", or set '
                '"judge_model" in llmeval.yaml. It never follows the model under test.'
            )
        self.model = models.get(self._choice, None, self._where)
        if self.model.info.kind == "recorded":
            raise ConfigError(f'{self._where}: "recorded" cannot play a user. Name a model.')

    @property
    def identity(self) -> Any:
        """Plain data on all that determines its messages, but for the case."""
        return self._goal.text, self._persona.text, self.max_turns, self.model.info.identity

    def validate(self, case: Case) -> None:
        """Raise ConfigError unless it has a goal in this case."""
        self.variables.check(case.input, case.where)
        if case.turns:
            raise ConfigError(
                f'{case.where} has "turns", but {self._where} writes the user\'s messages. '
                'Keep one, or start the conversation with "history".'
            )
        values = [case.input[name] for name in self._goal.names]
        if not self.goal(case) or (values and all(v is None for v in values)):
            raise ConfigError(f"{case.where} leaves {self._goal.where} empty. Give it a goal.")

    def goal(self, case: Case) -> str:
        """What it wants in a case."""
        return self._goal.fill(case.input).strip()

    def with_goal(self, case: Case) -> Case:
        """The case as metrics see it: with the filled goal, unless it has that variable."""
        if GOAL in case.input:
            return case
        return replace(case, input=case.input | {GOAL: self.goal(case)})

    def instructions(self, case: Case) -> str:
        """Its system message for a case."""
        persona = self._persona.fill(case.input).strip()
        return _INSTRUCTIONS.format(
            goal=self.goal(case),
            persona=f"\nWho you are:\n{persona}\n" if persona else "",
        )

    def view(self, instructions: str, messages: list[Message]) -> list[Message]:
        """Its own side of the first messages: it speaks as the assistant, and reads as the user."""
        view: list[Message] = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": _BEGIN},
        ]
        for message in messages[self._examples :]:
            if message["role"] == "user":
                view = _extended(view, "assistant", message_text(message) or "(an image)")
            elif message["role"] == "assistant" and not message.get("tool_calls"):
                view = _extended(view, "user", message_text(message).strip() or _SILENCE)
        return view


def _extended(view: list[Message], role: str, text: str) -> list[Message]:
    """With one more message. Some chat templates refuse two in a row from one side."""
    if view[-1]["role"] == role:
        view, text = view[:-1], f"{view[-1]['content']}\n\n{text}"
    return [*view, {"role": role, "content": text}]


def opens(messages: list[Message]) -> bool:
    """Whether the user has yet to speak, as the first messages end in no question."""
    return not messages or messages[-1]["role"] not in ("user", "tool")


class Simulated(Conversational):
    """The user and the subject take turns, until the user is done or has had `max_turns`."""

    def __init__(self, tools: Toolbox | None, user: SimulatedUser, case: Case) -> None:
        super().__init__(tools)
        self._user, self._instructions = user, user.instructions(case)
        self.script = {
            "user": (self._instructions, user.max_turns, user.model.info.identity),
            "tools": tools and tools.identity,
        }
        self.requests = 1, user.max_turns * self.most_per_turn

    async def lead(self, conversation: Conversation) -> None:
        view, done = self._user.view(self._instructions, conversation.messages), False
        for turn in range(1, self._user.max_turns + 1):
            if turn > 1 or opens(conversation.messages):
                text, done = await self._next_message(conversation, view, first=turn == 1)
                if not text:
                    return
                # Words beside the mark may be a confirmation, so the subject gets to act on them.
                conversation.say(text)
                view = _extended(view, "assistant", text)
            answer = await conversation.answer(last=done or turn == self._user.max_turns)
            if answer is None or done:
                return
            view = _extended(view, "user", answer.strip() or _SILENCE)

    async def _next_message(
        self, conversation: Conversation, view: list[Message], *, first: bool
    ) -> tuple[str, bool]:
        """What the user writes, and whether it is done. Raises ModelError."""
        who = f"the simulated user ({self._user.model.info.name})"
        try:
            reply = await conversation.subject.ask_user(view, lambda r: not _problem(r, first))
        except ModelError as error:
            raise ModelError(f"{who}: {error}") from None
        if problem := _problem(reply, first):
            raise ModelError(f"{who}: {problem}")
        return _read(reply)


def _read(reply: Reply) -> tuple[str, bool]:
    text, marks = _DONE.subn("", reply.text)
    return text.strip(), bool(marks)


def _problem(reply: Reply, first: bool) -> str | None:
    """Why a reply cannot be the user's next move."""
    if reply.error:
        return reply.error
    if reply.finish_reason == LENGTH:
        return 'its message was cut off. Raise "max_tokens" under "user"'
    text, done = _read(reply)
    if not (text or done):
        return "it wrote an empty message"
    return "it ended the conversation before it had said anything" if first and not text else None
