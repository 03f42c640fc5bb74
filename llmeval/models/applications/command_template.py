"""Builds a command's arguments and input from its definition, so that values stay data."""

import re
import shlex
from typing import NamedTuple

from llmeval.core.errors import ConfigError, shown
from llmeval.core.jsontext import dumps
from llmeval.core.parse import inside
from llmeval.core.placeholders import Template
from llmeval.core.settings import ApplicationSettings
from llmeval.models.applications.template import RequestTemplate, UnsendableError, Values

_PROGRAM = r"(?i)(.*[/\\])?(?:{})(\.exe)?"
# Programs, each with the options whose next argument it runs as code.
_INTERPRETERS = {
    re.compile(_PROGRAM.format(programs)): re.compile(options)
    for programs, options in {
        r"(ba|da|z|k|a|c|tc|fi)?sh|python[\d.]*|su": r"-[a-zA-Z]*c",
        r"node|bun|deno|tsx": r"-e|-p|-pe|--eval|--print|eval",
        r"ruby|perl|lua|Rscript|osascript": r"-[a-z]*[eE]",
        r"php": r"-r",
    }.items()
}
# These join all their arguments into a line for a shell.
_JOINING = re.compile(_PROGRAM.format(r"ssh|cmd|powershell|.*\.(bat|cmd)"))


class Invocation(NamedTuple):
    """One call of a command."""

    arguments: list[str]
    input: str

    def __str__(self) -> str:
        return f"{shlex.join(self.arguments)} < {self.input.rstrip()}"


class CommandTemplate(RequestTemplate):
    """Raises ConfigError for a definition in which a case's value would be run."""

    def __init__(self, definition: ApplicationSettings, where: str) -> None:
        place = inside(where, "command")
        words = definition.command or []
        self._arguments = [Template(word, inside(place, n)) for n, word in enumerate(words)]
        for index, template in enumerate(self._arguments):
            if template.names and _is_code(words, index):
                raise ConfigError(
                    f"{template.where} would run <<{min(template.names)}>> as a program or as "
                    "code. Read the value from the JSON on standard input, or give it an "
                    "argument of its own."
                )
        self._options_end = words.index("--") if "--" in words else len(words)
        super().__init__(where, self._arguments, (), sends_all=True)

    def _fill(self, values: Values, everything: Values) -> Invocation:
        arguments = []
        for index, template in enumerate(self._arguments):
            argument = template.fill(values).encode(errors="replace").decode()
            if "\0" in argument:
                raise UnsendableError(
                    f"{template.where} cannot hold a NUL character. Read the value from the JSON "
                    "on standard input."
                )
            became_option = argument.startswith("-") and not template.text.startswith("-")
            if became_option and index < self._options_end:
                raise UnsendableError(
                    f"{shown(argument)} would be taken for an option in {template.where}. Put the "
                    f'argument "--" before it, or join it to its option: "--name={template.text}".'
                )
            arguments.append(argument)
        return Invocation(arguments, dumps(everything) + "\n")


def _is_code(words: list[str], index: int) -> bool:
    """Whether an argument is the program, or the code that an interpreter before it is given."""
    before = words[:index]
    if not before or any(map(_JOINING.fullmatch, before)):
        return True
    before = before[:-1] if before[-1] == "--" else before
    for program, options in _INTERPRETERS.items():
        for start in (n + 1 for n, word in enumerate(before) if program.fullmatch(word)):
            own = before[start:]
            # After a script's name, the options are that script's.
            if any("." in word and not word.startswith("-") for word in own):
                continue
            if (own and options.fullmatch(own[-1])) or options.fullmatch(
                words[index].split("=")[0]
            ):
                return True
    return False
