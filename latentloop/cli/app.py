"""The command groups that the modules in `commands` add themselves to."""

import typer

app = typer.Typer(
    help="Simulate, monitor and control a process with latent-variable models, over MQTT.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
fit = typer.Typer(help="Fit a model to a table and save it.", no_args_is_help=True)
serve = typer.Typer(help="Run one service as a process of its own.", no_args_is_help=True)
app.add_typer(fit, name="fit")
app.add_typer(serve, name="serve")
