"""`llmeval review` and its commands: open, import, export, suggest and agreement."""

from typing import Any

import typer
from typer.core import TyperGroup

from llmeval.cli.review import agreement, page, sheets, suggest


class _OpensByDefault(TyperGroup):
    """A group of commands that runs `open` when none is named."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        bare = not args or "=" in args[0] or (args[0].startswith("-") and args[0] != "--help")
        return super().parse_args(ctx, ["open", *args] if bare else args)


app = typer.Typer(
    cls=_OpensByDefault,
    help="""Score replies yourself, and see how far a judge agrees.

    With no command, it opens the review page.

    \b
    llmeval review --reviewer ann --sample 50
    llmeval review agreement --pass-at 4
    """,
    rich_markup_mode=None,
)


app.command("open")(page.open_page)
app.command("import")(sheets.import_file)
app.command()(sheets.export)
app.command()(suggest.suggest)
app.command()(agreement.agreement)
