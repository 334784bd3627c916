"""The `latentloop` command. Data goes to standard output, progress and logs to standard error."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from latentloop.cli.commands import serve
from latentloop.cli.commands.adapt import adapt
from latentloop.cli.commands.campaign import campaign
from latentloop.cli.commands.catalogue import list_scenarios, new, schema
from latentloop.cli.commands.compare import compare
from latentloop.cli.commands.demo import demo
from latentloop.cli.commands.fit import fit
from latentloop.cli.commands.plan import plan
from latentloop.cli.commands.replay import replay
from latentloop.cli.commands.run import run
from latentloop.cli.commands.score import score
from latentloop.cli.commands.serve_dashboard import serve_dashboard
from latentloop.cli.commands.test import check_scenarios
from latentloop.cli.commands.watch import watch

BAD_INPUT = 2
# At Python's default the collector takes a tenth of the time to import, and finds next to nothing.
YOUNG_OBJECTS = 50_000


def _group(purpose: str, commands: dict[str, Callable[..., None] | typer.Typer]) -> typer.Typer:
    class InOrder(TyperGroup):
        """Typer would list the groups after all the commands."""

        def list_commands(self, ctx: Any) -> list[str]:
            return list(commands)

    group = typer.Typer(
        cls=InOrder,
        help=purpose,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name, command in commands.items():
        if isinstance(command, typer.Typer):
            group.add_typer(command, name=name)
        else:
            group.command(name)(command)
    return group


app = _group(
    "Simulate, monitor and control a process with latent-variable models, over MQTT.",
    {
        "run": run,
        "demo": demo,
        "list": list_scenarios,
        "new": new,
        "test": check_scenarios,
        "campaign": campaign,
        "fit": fit,
        "score": score,
        "plan": plan,
        "adapt": adapt,
        "compare": compare,
        "replay": replay,
        "serve": _group(
            "Run one service as a process of its own.",
            {
                "broker": serve.broker,
                "simulator": serve.simulator,
                "monitor": serve.monitor,
                "controller": serve.controller,
                "dashboard": serve_dashboard,
            },
        ),
        "watch": watch,
        "schema": schema,
    },
)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input (`ValueError`) or a file or broker fault (`OSError`) is one line."""
    # BLAS reads this as numpy loads. The products are small, and its threads only slow them down.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)  # or the last collection would search all that was imported
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would write to a file or a pipe in a code page that lacks most letters.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(arguments, prog_name="latentloop")
    except (ValueError, OSError) as error:
        sys.stderr.write(f"error: {' '.join(str(error).split())}\n")
        sys.exit(BAD_INPUT)
