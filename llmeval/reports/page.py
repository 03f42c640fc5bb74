"""Packs styles, scripts and data into one HTML file that can load nothing else."""

import base64
import hashlib
import posixpath
import re
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any

from llmeval.core.jsontext import dumps

STYLES = "reports/assets/base.css", "reports/assets/report.css"

_IMPORT = re.compile(r'^import (\{[\w\s,]*\}) from "([\w./]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function|const|class) (\w+))", re.MULTILINE)


def page(data: Any, script: str, styles: Iterable[str] = STYLES, *, connect: bool = False) -> str:
    """A page that calls `start(data)` of the module `script`. Paths are within the package.

    Its policy lets only these styles and scripts run, and refuses to turn any string into
    markup. With `connect`, the scripts may call the server that sent the page.
    """
    style, code = "\n".join(map(_asset, styles)), _linked(script)
    policy = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(code)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return Template(_asset("reports/assets/page.html")).substitute(
        policy=f"{policy}; connect-src 'self'" if connect else policy,
        style=style,
        script=code,
        data=dumps(data).replace("<", r"\u003c"),
    )


def _asset(path: str) -> str:
    return files("llmeval").joinpath(*path.split("/")).read_text(encoding="utf-8")


def _linked(entry: str) -> str:
    """One script made of a module and all that it imports, each in a scope of its own.

    A page that is one file has nowhere to import from. Modules may use only named imports,
    without cycles, and `export` before a declaration.
    """
    modules: dict[str, str] = {}

    def add(path: str) -> None:
        def imported(match: re.Match[str]) -> str:
            other = posixpath.normpath(posixpath.join(posixpath.dirname(path), match[2]))
            if other not in modules:
                add(other)
            return f'const {match[1]} = modules["{other}"];'

        source = _IMPORT.sub(imported, _asset(path))
        names = ", ".join(name for _, name in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", source)
        modules[path] = f'modules["{path}"] = (() => {{\n{body}return {{ {names} }};\n}})();'

    add(entry)
    start = f'modules["{entry}"].start(JSON.parse(document.getElementById("data").textContent));'
    return "\n".join(["const modules = {};", *modules.values(), start])


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
