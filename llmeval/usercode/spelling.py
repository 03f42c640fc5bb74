"""The words of some code, which show what a library could look up on its behalf."""

import ast
import functools
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from types import CodeType
from typing import NamedTuple

from llmeval.usercode.sources import sources

_TAKING_ALL_FIELDS = frozenset(
    {"MODEL_DUMP", "MODEL_DUMP_JSON", "DICT", "__DICT__", "ASDICT", "ASTUPLE", "GETATTR", "VARS"}
)
_OBJECTS = ast.Name, ast.Attribute, ast.Call


class Spelling(NamedTuple):
    """The words of some code."""

    texts: frozenset[str] = frozenset()
    words: frozenset[str] = frozenset()
    """Its texts and the attributes that it takes, in capitals."""
    fields: frozenset[str] = frozenset()
    """Those of its classes, in capitals."""
    packages: frozenset[str] = frozenset()
    """Those that it imports, in capitals. A library's name is often a prefix of its variables."""

    def names(self, variable: str) -> bool:
        """Whether it has a variable's name as text, as a field, or as a prefix and a word."""
        if variable in self.texts:
            return True
        name = variable.upper()
        for length in range(len(name)):
            prefix, rest = name[:length], name[length:].partition("__")[0]
            if rest in self.fields and (not prefix or prefix in self.words):
                return True
            if prefix.endswith("_") and self._may_be_prefix(prefix) and rest in self.words:
                return True
        return False

    def has_prefix_of(self, variable: str) -> bool:
        """Whether it has a text such as `RULE_`, with which a variable's name starts."""
        return not self.texts.isdisjoint(_prefixes(variable))

    def spells_prefix_of(self, variable: str) -> bool:
        """The same, with or without the underscore."""
        return any(map(self._spells, _prefixes(variable)))

    def may_load(self, variable: str) -> bool:
        """Whether a library could load a variable for this code, which other code may then use."""
        return self.names(variable) or any(map(self._may_be_prefix, _prefixes(variable)))

    def _may_be_prefix(self, prefix: str) -> bool:
        return self._spells(prefix) or prefix[:-1] in self.packages

    def _spells(self, prefix: str) -> bool:
        return prefix in self.texts or prefix[:-1] in self.texts

    def names_file(self, path: str, *, ending: bool = False) -> bool:
        """Whether it has a file's name as text. Its `ending` need not be there unless asked for."""
        file = PurePosixPath(path)
        names = {file.name} if ending else {file.name, file.stem}
        return any(text.rpartition("/")[2] in names for text in self.texts)

    def patterns(self) -> set[str]:
        """Its patterns for the names of files, such as `*.txt`. An ending alone is one too."""
        endings = {f"*{text}" for text in self.texts if text[:1] == "." and text[1:].isalnum()}
        lasts = (text.rpartition("/")[2] for text in self.texts if " " not in text)
        return endings | {last for last in lasts if "*" in last.replace("**", "")}


def _prefixes(variable: str) -> list[str]:
    return [variable[: end + 1] for end, letter in enumerate(variable) if end and letter == "_"]


def of_trees(trees: Iterable[ast.AST]) -> Spelling:
    """The words of some statements."""
    texts, words, fields, packages = set[str](), set[str](), set[str](), set[str]()
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.Constant(value=str(text)):
                texts.add(text)
            case ast.Attribute(attr=word) | ast.Name(id="getattr" | "vars" | "asdict" as word):
                words.add(word)
            case ast.ClassDef():
                fields |= _fields(node)
            case ast.ImportFrom(module=str(module)):
                packages.add(module.partition(".")[0])
            case ast.Import():
                packages.update(alias.name.partition(".")[0] for alias in node.names)
    in_capitals = (frozenset(map(str.upper, found)) for found in (texts | words, fields, packages))
    return Spelling(frozenset(texts), *in_capitals)


def with_used_fields(trees: Sequence[ast.AST]) -> Spelling:
    """The same, without the fields of a class of which the statements plainly need only others.

    A class of settings is often shared by code that needs only a few of them. But whatever is
    handed the whole object, such as a template or a library, may read any.
    """
    whole = of_trees(trees)
    if whole.words & _TAKING_ALL_FIELDS:
        return whole
    nodes = [node for tree in trees for node in ast.walk(tree)]
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    arguments = [a for call in calls for a in (*call.args, *(k.value for k in call.keywords))]
    handed_on = {ast.unparse(a) for a in arguments if isinstance(a, _OBJECTS)}
    used = set[str]()
    for own in (_fields(node) for node in nodes if isinstance(node, ast.ClassDef)):
        takings = (node for node in nodes if isinstance(node, ast.Attribute) and node.attr in own)
        holders = {ast.unparse(taking.value) for taking in takings}
        names = {field.upper() for field in own}
        used |= names & whole.words if holders and holders.isdisjoint(handed_on) else names
    return whole._replace(fields=frozenset(used))


def _fields(node: ast.ClassDef) -> set[str]:
    return {ast.unparse(part.target) for part in node.body if isinstance(part, ast.AnnAssign)}


def of_code(code: CodeType, root: Path) -> Spelling:
    """The words of a function, which may be inline code, and those of its file."""
    inline = Spelling(frozenset(text for text in code.co_consts if isinstance(text, str)))
    return joined([inline, of_file(Path(code.co_filename), root)])


def of_file(file: Path, root: Path) -> Spelling:
    """The words of a file, and of the project's files that it imports."""
    return joined([Spelling(), *map(_of_source, sources(root, [file]))])


def joined(spellings: Iterable[Spelling]) -> Spelling:
    """The words of several pieces of code together."""
    return Spelling(*(frozenset[str]().union(*sets) for sets in zip(*spellings, strict=True)))


@functools.lru_cache(maxsize=1024)
def _of_source(source: bytes) -> Spelling:
    try:
        return of_trees([ast.parse(source)])
    except (SyntaxError, ValueError):
        return Spelling()
