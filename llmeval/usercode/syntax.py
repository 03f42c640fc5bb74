"""What one statement of Python means, which names it uses, and which it may change."""

import ast
import functools
import symtable
from collections.abc import Iterator
from typing import Any, NamedTuple

from llmeval.core.jsontext import digest

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LAYOUT = ("kind", "type_comment", "ctx", "type_ignores")
_READING_METHODS = ("get", "items", "keys", "values", "index", "count", "copy")
_READING_CALLS = ("len", "sorted", "str", "repr", "list", "set", "tuple", "join", "format", "dumps")
_READING_NODES = (
    ast.Compare,
    ast.FormattedValue,
    ast.comprehension,
    ast.For,
    ast.BinOp,
    ast.Return,
)
_WITHOUT_THE_CASE = ("response", "expected", "prompt", "prompt_name", "messages", "reply", "data")
INTROSPECTION = frozenset({"globals", "locals", "vars", "eval", "exec", "modules"})
"""Code that mentions one of these can reach names that it does not spell out."""


def meaning(node: Any, *, docstrings: bool = False) -> Any:
    """A syntax tree as plain data, the same in any layout and under any version of Python."""
    if isinstance(node, list):
        return [meaning(item, docstrings=docstrings) for item in node]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if not isinstance(node, ast.AST):
        return node
    fields = {name: value for name, value in ast.iter_fields(node) if name not in _LAYOUT}
    if isinstance(node, (ast.Module, *DEFINITIONS)) and not docstrings:
        fields["body"] = [statement for statement in node.body if not is_docstring(statement)]
    if isinstance(node, ast.JoinedStr):  # some versions of Python add empty pieces
        fields["values"] = [part for part in node.values if getattr(part, "value", None) != ""]
    given = {name: value for name, value in fields.items() if value not in (None, [])}
    return [
        type(node).__name__,
        {name: meaning(value, docstrings=docstrings) for name, value in given.items()},
    ]


def is_docstring(statement: ast.stmt) -> bool:
    """Whether a statement is a bare constant, which does nothing."""
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


@functools.lru_cache(maxsize=1024)
def snippet_hash(source: str) -> str:
    """A hash of inline code that ignores its comments and layout."""
    try:
        return digest(meaning(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError):
        return digest(source)


class Names(NamedTuple):
    """The module-level names of one statement."""

    bound: set[str]
    used: set[str]
    assigned_into: set[str]
    """Those that it declares `global`, or whose attributes or items it sets or deletes."""
    handed_on: set[str]
    """Those that it uses in a way that could change a list, a dict or any other object."""
    attributes: dict[str, set[str]]
    """What it takes from each name, as `b` in `a.b`. An empty string is the object itself."""


def names_of(statement: ast.stmt) -> Names:
    """The module-level names that a top-level statement binds, uses and may change."""
    top = symtable.symtable(ast.unparse(statement), "<statement>", "exec")
    symbols = top.get_symbols()
    bound = {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}
    names = Names(bound, {s.get_name() for s in symbols if s.is_referenced()}, set(), set(), {})
    for table in _nested(top):
        for symbol in table.get_symbols():
            # A class's body may read a global of the name that it then binds.
            if symbol.is_global() or isinstance(table, symtable.Class):
                names.used.add(symbol.get_name())
            if symbol.is_declared_global():
                names.assigned_into.add(symbol.get_name())
    parents = _parents(statement)
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            parent = parents[node]
            attribute = parent.attr if isinstance(parent, ast.Attribute) else ""
            names.attributes.setdefault(node.id, set()).add(attribute)
            if node.id in names.used and _is_assigned_into(node, parents):
                names.assigned_into.add(node.id)
            if node.id in names.used and not _is_only_read(node, parents):
                names.handed_on.add(node.id)
    return names


def _nested(table: symtable.SymbolTable) -> Iterator[symtable.SymbolTable]:
    for child in table.get_children():
        yield child
        yield from _nested(child)


def _parents(tree: ast.AST) -> dict[ast.AST, ast.AST]:
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


def _is_assigned_into(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    while isinstance(parent := parents[node], ast.Attribute | ast.Subscript):
        if parent.value is not node:
            return False
        if not isinstance(parent.ctx, ast.Load):
            return True
        node = parent
    return isinstance(parent, ast.Call) and _called(parent) in ("setattr", "delattr")


def _called(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _is_only_read(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> bool:
    while isinstance(parent := parents[node], ast.Subscript):
        if parent.slice is node:
            return True
        node = parent
    if isinstance(parent, ast.Attribute):
        return parent.attr in _READING_METHODS
    if isinstance(parent, ast.Call):
        return _called(parent) in _READING_CALLS
    return isinstance(parent, _READING_NODES)


def is_immutable(value: ast.expr | None) -> bool:
    """Whether an expression certainly gives a value that nothing can change."""
    match value:
        case ast.Constant() | ast.JoinedStr():
            return True
        case ast.Tuple(elts=items):
            return all(map(is_immutable, items))
        case ast.UnaryOp(operand=operand):
            return is_immutable(operand)
        case ast.BinOp(left=left, right=right):
            return is_immutable(left) and is_immutable(right)
        case ast.Call(func=function):
            return ast.unparse(function) in ("re.compile", "frozenset", "int", "float", "str")
    return False


def variables_read(metric: ast.AST | None) -> list[str] | None:
    """The case's variables that a metric's function or inline code reads.

    None means that it may read anything, as when it hands its `Sample` to another function.
    """
    if isinstance(metric, ast.Module):
        sample, inputs = "sample", "input"
    elif isinstance(metric, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        parameters = [*metric.args.posonlyargs, *metric.args.args]
        if not parameters or getattr(metric, "decorator_list", None):
            return None
        sample, inputs = parameters[0].arg, None
    else:
        return None
    parents, found = _parents(metric), set()
    for node in ast.walk(metric):
        if not isinstance(node, ast.Name):
            continue
        mapping: ast.AST = node
        if node.id == sample:
            mapping = parents[node]
            attribute = getattr(mapping, "attr", None)
            if attribute in _WITHOUT_THE_CASE:
                continue
            if attribute != "input":
                return None
        elif node.id in INTROSPECTION:
            return None
        elif node.id != inputs:
            continue
        if (key := _key_taken(mapping, parents)) is None:
            return None
        found.add(key)
    return sorted(found)


def _key_taken(mapping: ast.AST, parents: dict[ast.AST, ast.AST]) -> str | None:
    """The `"key"` of `mapping["key"]` or `mapping.get("key")`."""
    parent = parents[mapping]
    match parent, parents.get(parent):
        case ast.Subscript(slice=ast.Constant(value=str(key))), _:
            return key
        case ast.Attribute(attr="get"), ast.Call(args=[ast.Constant(value=str(key)), *_]):
            return key
    return None
