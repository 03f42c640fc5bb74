"""Reads a prompt and its tests, from a composed project or from Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from llmeval.core import other_tools
from llmeval.core.decoding import decoded
from llmeval.core.errors import ConfigError, Notify
from llmeval.core.parse import about, inside, parse
from llmeval.core.settings import Options
from llmeval.core.types import ROLE_ALIASES
from llmeval.core.variants import MessageTemplate, Prompt, Rollup, Tests

if TYPE_CHECKING:
    from llmeval.config.compose import Tree


class MessageSpec(Options, frozen=True):
    """One message. It has `content` or `file`."""

    role: Literal["system", "developer", "user", "assistant", "human", "ai"] = "user"
    content: Annotated[str, about("Text with <<placeholders>>.")] | None = None
    file: Annotated[str, about("A text file that holds the content.")] | None = None
    images: Annotated[list[str], about("Image files; a name may hold <<placeholders>>.")] = []


class PromptFile(Options, frozen=True):
    """What a prompt file holds besides settings."""

    name: Annotated[str, about("Default: the file's name.")] = ""
    version: Any = None
    description: str = ""
    messages: list[MessageSpec] = []
    prompt: Annotated[str, about("Short for one user message, after any messages.")] | None = None
    file: Annotated[str, about("Like prompt, read from a file.")] | None = None
    variables: Annotated[list[Any], about("If listed, {name} is a placeholder too.")] | None = None
    code: Annotated[str, about("Python that sets output, in place of a model.")] | None = None


class TestsFile(Options, frozen=True):
    """What a test file holds besides settings."""

    name: str = ""
    version: Any = None
    description: str = ""
    metrics: list[Any] | None = None
    references: Any = None
    skip: Annotated[bool, about("Run and show every case, but do not gate on any.")] = False
    metrics_rollup: Rollup | None = None


PROMPT_KEYS = (*PromptFile.__struct_fields__, "tests", "params")
TEST_KEYS = TestsFile.__struct_fields__
TEXT_KEYS = {"messages", "prompt", "code", "description", "metrics", "references", "metrics_rollup"}


def read_prompt(tree: "Tree", root: Path) -> Prompt:
    """The prompt at `prompts`."""
    node, option = tree.get(("prompts",), {}), tree.choices.get("prompts")
    own = {key: value for key, value in node.items() if key in PromptFile.__struct_fields__}
    where = f"prompts/{option}.yaml:" if option else "llmeval.yaml: prompts"
    subfolder = Path(option).parent if isinstance(option, str) and "/" in option else None
    folders = [root / "prompts" / subfolder] if subfolder else []
    places = tree.places(("prompts",))
    return make_prompt(own, str(option or "prompt"), root, where, places, folders)


def make_prompt(
    written: Any,
    name: str,
    root: Path,
    where: str,
    places: dict[str, str] | None = None,
    folders: Sequence[Path] = (),
) -> Prompt:
    """From a prompt file's keys, a list of messages, or the text of one user message.

    A message's `file` is looked for in `folders`, then in `root`, and then in its prompts/.
    """
    folders = [*folders, root, root / "prompts"]
    if not isinstance(written, dict):
        written = {"prompt" if isinstance(written, str) else "messages": written}
    spec, places = parse(written, PromptFile, where, places), places or {}

    def place(key: str) -> str:
        return inside(places.get(key, where), key)

    notices: list[str] = []
    messages = [
        _message(message, folders, inside(place("messages"), index), notices.append)
        for index, message in enumerate(spec.messages)
    ]
    if spec.prompt is not None or spec.file:
        last = MessageSpec(content=spec.prompt, file=spec.file)
        messages.append(
            _message(last, folders, place("file" if spec.file else "prompt"), notices.append)
        )
    notices += filter(None, (other_tools.template_notice(m.content, m.where) for m in messages))
    braces = spec.variables is not None
    return Prompt(spec.name or name, where, tuple(messages), braces, spec.code, tuple(notices))


def _message(spec: MessageSpec, folders: list[Path], where: str, notify: Notify) -> MessageTemplate:
    content = spec.content
    if spec.file and content is not None:
        raise ConfigError(f'{where} has both text and a "file". Keep one.')
    if spec.file:
        content = _read(spec.file, folders, where, notify)
    if not (content or "").strip() and not spec.images:
        raise ConfigError(f'{where} is empty. Give it "content" or a "file".')
    role = ROLE_ALIASES.get(spec.role, spec.role)
    return MessageTemplate(role, content or "", spec.file or where, tuple(spec.images))


def _read(name: str, folders: list[Path], where: str, notify: Notify) -> str:
    """Without final line breaks and blank lines, which editors add unseen."""
    path = next((up / name for up in folders if (up / name).exists()), folders[-1] / name)
    try:
        text = decoded(path.read_bytes(), name, notify)
        end = text.find("\n", len(text.rstrip()))
        return text if end < 0 else text[:end]
    except UnicodeError:
        raise ConfigError(f"{where}: {name} is not readable as text. Save it as UTF-8.") from None
    except (OSError, ValueError):
        raise ConfigError(f"{where}: cannot read {name} in the project or in prompts/.") from None


def read_tests(tree: "Tree", *, with_references: bool) -> Tests:
    """The tests at `prompts.tests`."""
    path = ("prompts", "tests")
    node, places = tree.get(path) or {}, tree.places(path) if tree.get(path) else {}
    option = tree.choices.get("prompts")
    where = next(
        iter(places.values()), f"prompts/{option}.yaml: tests" if option else "prompts.tests"
    )
    # Lists of cases can be long, and are checked as they are read.
    own = {key: value for key, value in node.items() if key in TEST_KEYS and key != "references"}
    spec = parse(own, TestsFile, where, places)
    return Tests(
        where=where,
        metrics=tuple(spec.metrics or ()),
        metrics_where=inside(places.get("metrics", where), "metrics"),
        references=(node.get("references") or ()) if with_references else (),
        references_where=inside(places.get("references", where), "references"),
        skip=spec.skip,
        rollup=spec.metrics_rollup,
    )
