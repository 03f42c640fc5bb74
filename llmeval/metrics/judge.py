"""A judge as a metric, and what it is shown of a try."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from llmeval.core.errors import LlmevalError, shown
from llmeval.core.jsontext import as_text
from llmeval.core.secrets import redact
from llmeval.core.transcript import Passage, as_paragraphs, context_of, reply_text, transcript
from llmeval.core.types import Case, Document, Message, Reply, Score, posed, with_only
from llmeval.judges import Image, Judge, images_in
from llmeval.judges.rubrics import given_documents
from llmeval.metrics.base import Evidence, Metric, variables
from llmeval.metrics.reading import is_blank
from llmeval.metrics.retrieval import NO_CONTEXT, retrieved
from llmeval.metrics.samples import Sample
from llmeval.models import Model, ModelClient

_STATE = "state at the end"


class _Material(NamedTuple):
    prompt: str
    response: str
    variables: dict[str, Any]
    images: list[Image]
    documents: Sequence[Document] | None


class Judged(Metric):
    """A judge, given the case's variables and its expectation.

    With `may_retrieve`, the subject can report documents, so a case needs no variable `context`.
    """

    def __init__(self, judge: Judge, *, may_retrieve: bool = False) -> None:
        self._judge, self.models, self.variables = judge, judge.models, judge.variables.names
        self._rubric, self._may_retrieve = judge.rubric, may_retrieve
        self.identity = [model.info.identity for model in judge.models]
        self.decides = judge.scale is None or judge.spec.pass_at is not None
        self.reads_steps = self._rubric.about == "context"
        self.spans_turns = self._rubric.about == "conversation"

    def validate(self, case: Case) -> None:
        to_come = {"context": ""} if self._may_retrieve else {}
        self._judge.variables.check(to_come | variables(case), case.where)

    def needs(self, case: Case) -> Evidence | None:
        if not (self._rubric.reads_context and self._may_retrieve):
            return None
        return "context" if self.reads_steps or "context" not in case.input else None

    def unasked(self) -> Score:
        return self._judge.lowest()

    def requests(self, sample: Sample) -> list[tuple[Model, list[Message]]]:
        to_come = self._may_retrieve and "context" not in sample.input
        messages = self._judge.messages(*self._material(sample, [] if to_come else None))
        return [(model, messages) for model in self.models]

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        documents = self._documents(sample) if self._rubric.reads_context else None
        if self._rubric.about == "context" and documents is not None and not documents:
            return replace(self.unasked(), reason="nothing was retrieved, so no judge was asked")
        return await self._judge.grade(client, *self._material(sample, documents))

    def _documents(self, sample: Sample) -> list[Document] | None:
        """The retrieved documents; None if the judge should get the variable `context` instead."""
        documents, about_retrieval = retrieved(sample), self._rubric.about == "context"
        if documents is None:
            # A case's context says nothing of how well an application retrieves.
            if "context" not in sample.input or (about_retrieval and self._may_retrieve):
                raise LlmevalError(NO_CONTEXT)
            return None
        if not about_retrieval:
            if _is_from_column(sample):
                return None
            # A reply may rest on what an earlier turn retrieved.
            documents += (found for m in sample.before for found in context_of(m.reply) or ())
        for document in documents:
            if not isinstance(document, str) and is_blank(as_text(document.get("text") or "")):
                raise LlmevalError(
                    f"the retrieved document {shown(document)} has no text for the judge to read. "
                    'Report each one as {"id": ..., "text": ...}.'
                )
        return documents

    def _material(self, sample: Sample, documents: Sequence[Document] | None) -> _Material:
        is_given = self._rubric.reads_context and self._rubric.about == "response"
        if self._rubric.sees_steps or (is_given and documents is None):
            *leading, _ = sample.transcript()
        else:
            leading = _conversation(sample)
        if self._rubric.about == "conversation" and sample.state is not None:
            leading.append(Passage(_STATE, as_text(sample.state)))
        # The judge's provider has no business with a token that a tool or a search let slip.
        leading = [_masked(passage) for passage in leading]
        documents = documents and [_masked_document(document) for document in documents]
        response = reply_text(sample.response, () if sample.part else sample.reply.tool_calls)
        images = images_in(sample.messages)
        return _Material(
            as_paragraphs(leading), response, variables(sample.case), images, documents
        )


def _masked(passage: Passage) -> Passage:
    is_spoken = passage.speaker not in ("tool", "retrieval", _STATE)
    return passage if is_spoken else Passage(passage.speaker, redact(passage.text))


def _masked_document(document: Document) -> Document:
    if isinstance(document, str):
        return redact(document)
    return {k: redact(v) if isinstance(v, str) else v for k, v in document.items()}


def _is_from_column(sample: Sample) -> bool:
    """Whether a recorded reply's documents are the case's variable `context`."""
    if sample.reply.latency is not None or "context" not in sample.input:
        return False
    return list(given_documents(sample.input["context"])) == sample.context


def _conversation(sample: Sample) -> list[Passage]:
    """What was asked and answered before the reply, without the steps in between."""
    case, opening, reply = sample.from_the_start()
    if _is_from_column(sample):
        case = with_only(case, case.input.keys() - {"context"})
    asked = posed(opening, case)
    steps = transcript([], reply)[:-1]
    said = [passage for passage in steps if passage.speaker in ("user", "assistant")]
    # The assistant's last words before the user speaks are a reply. Its others are drafts.
    kept = [
        passage
        for passage, after in itertools.zip_longest(said, said[1:])
        if passage.speaker == "user" or (after and after.speaker == "user")
    ]
    return transcript(asked, Reply())[:-1] + kept
