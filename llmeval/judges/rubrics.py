"""The rubrics that come ready-made, and what each one's judge is shown."""

import difflib
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from llmeval.core import other_tools
from llmeval.core.errors import ConfigError, shown
from llmeval.core.jsontext import as_text
from llmeval.core.steps import document_text, from_cell, read_documents
from llmeval.core.types import Document

CONTEXT = "<<context:json-pretty>>"
"""The placeholder for the documents in a ready-made rubric."""


class Rubric(NamedTuple):
    """A judge's question, and what it is asked about."""

    text: str
    about: Literal["response", "context", "conversation"] = "response"
    sees_steps: bool = False
    """Without steps, the judge cannot mistake a document or a draft for the reply."""

    @property
    def reads_context(self) -> bool:
        """Whether it is a ready-made rubric that takes what was retrieved."""
        return CONTEXT in self.text and not self.sees_steps


RUBRICS = {
    "factuality": Rubric(
        "The response must agree with the reference answer below. It may use other words or add "
        "detail, but it must contain the reference's main claim and contradict no part of it.\n\n"
        "Reference answer:\n<<expected>>"
    ),
    "faithfulness": Rubric(
        "Every claim in the response must be supported by the context below. A claim that the "
        "context does not support counts against the response even if it is true. Saying that "
        f"the context lacks the answer is faithful.\n\nContext:\n{CONTEXT}"
    ),
    "answer_relevance": Rubric(
        "The response must answer what the user last asked, directly and in every part, without "
        "straying from it. Whether it is true does not matter here. A response that evades the "
        "question, declines it, or answers another one is not relevant."
    ),
    "context_relevance": Rubric(
        "Most of the documents in the context below must bear on what the user last asked, and "
        "at least one must help to answer it. Sharing words with the question is not enough."
        f"\n\nContext:\n{CONTEXT}",
        about="context",
    ),
    "context_recall": Rubric(
        "Every claim of the reference answer below must be supported by the context below, so "
        "that someone who knows nothing else could give that answer from the context.\n\n"
        f"Reference answer:\n<<expected>>\n\nContext:\n{CONTEXT}",
        about="context",
    ),
    "goal_reached": Rubric(
        "By the end of the conversation, the user's goal below must have been reached in full. A "
        "promise to do something is not doing it, and neither is the user's thanks or giving up. "
        "Where tool calls or a state are shown, believe them over what the assistant claims.\n\n"
        "The user's goal:\n<<goal>>",
        about="conversation",
        sees_steps=True,
    ),
}


def find_rubric(text: str, where: str) -> Rubric:
    """A ready-made rubric by its name, or else the user's own. A misspelt name is refused."""
    if text in RUBRICS:
        return RUBRICS[text]
    if re.fullmatch(r"[\w-]+", text):
        word = text.lower().replace("-", "_").replace("context_faith", "faith")
        if close := difflib.get_close_matches(word, RUBRICS, n=1, cutoff=0.88):
            raise ConfigError(
                f'{where}: there is no ready-made rubric {shown(text)}. Write "{close[0]}".'
            )
        is_plain_word = re.fullmatch(r"\w[a-z]*", text)  # which may be a rubric of one's own
        if not is_plain_word and (hint := other_tools.metric_hint(text)):
            raise ConfigError(f"{where}: {hint}")
    return Rubric(text, sees_steps=True)


def documents_text(documents: Sequence[Document]) -> str:
    """Documents as a judge reads them, each once."""
    return "\n\n".join(dict.fromkeys(map(document_text, documents))) or "[nothing was retrieved]"


def given_documents(context: Any) -> Sequence[Document]:
    """A case's variable `context` as documents, whatever its form."""
    try:
        return read_documents(from_cell(context))
    except (TypeError, ValueError):
        return [as_text(context)]
