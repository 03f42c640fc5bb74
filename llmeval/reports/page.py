"""Packs styles, scripts and data into one HTML file that can load nothing else."""

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any

from llmeval.core.jsontext import dumps


def asset(name: str) -> str:
    """A file of assets/. Any page can build on `base.css` and `base.js`."""
    return (files("llmeval.reports") / "assets" / name).read_text(encoding="utf-8")


def page(data: Any, styles: Iterable[str], scripts: Iterable[str], *, connect: bool = False) -> str:
    """A page whose scripts find `data` in the constant `DATA`, and draw it into `<main>`.

    Its policy lets only these styles and scripts run, and refuses to turn any string into
    markup. With `connect`, the scripts may call the server that sent the page.
    """
    style, script = "\n".join(styles), "\n".join(scripts)
    policy = (
        f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return Template(asset("page.html")).substitute(
        policy=policy + "; connect-src 'self'" * connect,
        style=style,
        script=script,
        data=dumps(data).replace("<", r"\u003c"),
    )


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
