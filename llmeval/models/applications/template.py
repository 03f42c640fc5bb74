"""What an endpoint or a command is sent: its definition, with `<<placeholders>>` to fill."""

from collections.abc import Mapping, Sequence
from typing import Any

from llmeval.core.errors import ConfigError
from llmeval.core.placeholders import Template, Variables
from llmeval.core.types import Case, Message, prompt_text

CONVERSATION = ("messages", "prompt", "last_message")
"""The placeholders that llmeval fills from a request's messages."""
SESSION = "session"

_SAMPLE_SESSION = "0" * 32

Values = Mapping[str, Any]


class UnsendableError(ValueError):
    """A value that would be more than data in its place, such as a line break in a header."""


class RequestTemplate:
    """The templates of one definition, which is at `where`.

    `whole` are those that keep a value's type if they are one placeholder. With `sends_all`, the
    application gets the case's input, the messages and the session without naming them.
    """

    def __init__(
        self, where: str, texts: Sequence[Template], whole: Sequence[Template], *, sends_all: bool
    ) -> None:
        self.where, self.sends_all = where, sends_all
        self._groups = Variables(texts), Variables(whole, whole_values=True)
        self._names = self._groups[0].names | self._groups[1].names
        self.variables = self._names.difference(CONVERSATION, [SESSION])
        """The names that it takes from each case."""
        self.from_prompt = self._names.intersection(CONVERSATION)
        """Those that the messages fill. Without any, they are a case's variables too."""
        self.sends_session = sends_all or SESSION in self._names
        self.sends_messages = sends_all or bool(self.from_prompt)

    def fill(self, variables: Values, messages: list[Message], session: str) -> Any:
        """What is sent for one reply. Raises ConfigError or UnsendableError."""
        values = {**variables, SESSION: session}
        # With no messages, a column that is called "prompt" is what <<prompt>> means.
        if messages and self.sends_messages:
            values["messages"], values["prompt"] = messages, prompt_text(messages)
            values["last_message"] = messages[-1].get("content") or ""
        return self._fill(values, {"input": variables, "messages": messages, SESSION: session})

    def _fill(self, values: Values, everything: Values) -> Any:
        raise NotImplementedError

    def sample(self, case: Case, messages: list[Message]) -> Any:
        """What a case's first request would be, with a made-up session."""
        return self.fill(case.input, messages, _SAMPLE_SESSION)

    def check(self, case: Case, messages: list[Message], *, has_turns: bool) -> None:
        """Raise ConfigError unless a case, with its first `messages`, can be sent whole."""
        self._check_conversation(case, messages, has_turns=has_turns)
        if SESSION in self._names and SESSION in case.input:
            raise ConfigError(
                f'{case.where} has a variable "session", but in {self.where} <<session>> is the '
                'id of a try. Rename the variable, or leave it out of "inputs".'
            )
        own = {"messages": messages, "prompt": "", "last_message": ""} if messages else {}
        for group in self._groups:
            supplied = {k: v for k, v in (own | {SESSION: ""}).items() if k in group.names}
            group.check(case.input | supplied, case.where)
        try:
            self.sample(case, messages)
        except UnsendableError as error:
            raise ConfigError(f"{case.where} cannot be sent: {error}") from None

    def _check_conversation(self, case: Case, messages: list[Message], *, has_turns: bool) -> None:
        """A judge would otherwise grade a conversation that the application never heard."""
        used = {"messages"} if self.sends_all else self.from_prompt
        if not messages and (missing := self.from_prompt - case.input.keys()):
            raise ConfigError(
                f"{case.where} has no messages for <<{min(missing)}>>, which {self.where} uses. "
                'Give the prompt a "prompt" or "messages", or use a variable of the case there.'
            )
        sends_earlier = bool(used - {"last_message"})
        if "messages" not in used and any("images" in message for message in messages):
            raise self._unsent(case, "images", "<<messages>>")
        if case.history and not sends_earlier:
            raise self._unsent(case, "history", "<<messages>>")
        if has_turns and not used:
            fix = "<<messages>>, or <<last_message>> with <<session>>,"
            raise self._unsent(case, "later turns", fix)
        if has_turns and not (sends_earlier or self.sends_session):
            raise ConfigError(
                f"{case.where} is a conversation, but {self.where} would get each message "
                "alone. Use <<messages>> there, or add <<session>>."
            )

    def _unsent(self, case: Case, what: str, fix: str) -> ConfigError:
        return ConfigError(
            f"{case.where} has {what}, which {self.where} would never be sent. Use {fix} there."
        )
