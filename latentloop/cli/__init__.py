"""The `latentloop` command. Data goes to standard output, progress and logs to standard error."""

import pkgutil
import sys
from importlib import import_module

from latentloop.cli import commands
from latentloop.cli.app import app

for _module in pkgutil.iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{_module.name}")

BAD_INPUT = 2


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Bad input (`ValueError`) or a file or broker fault (`OSError`) is one line."""
    try:
        app(arguments, prog_name="latentloop")
    except (ValueError, OSError) as error:
        sys.stderr.write(f"error: {' '.join(str(error).split())}\n")
        sys.exit(BAD_INPUT)
