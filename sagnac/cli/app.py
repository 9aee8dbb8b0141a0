"""The command group that every command joins."""

import typer

app = typer.Typer(
    name="sagnac",
    help="Fibre-optic acoustic sensing, from optical physics to event classifier.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
