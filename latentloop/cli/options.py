"""Arguments and options that the commands which read a table share.

@fit.command("kind")
@reads_table
def fit_kind(file: TableFile, out: ModelOut, options: TableOptions) -> None:
    from latentloop.files.tables import read_table

    table = read_table(file, options, tell=tell)
"""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from latentloop.files.options import TableOptions

__all__ = ["ModelFile", "ModelOut", "ReportOut", "TableFile", "TableOptions", "reads_table", "tell"]

TableFile = Annotated[Path, typer.Argument(help="A table: CSV, TSV, gzip or Excel.")]
ModelFile = Annotated[Path, typer.Argument(help="A model saved by `latentloop fit`.")]
ModelOut = Annotated[Path, typer.Option("--out", help="Where to save the model.")]
ReportOut = Annotated[Path | None, typer.Option("--report", help="Also write an HTML report.")]

_TABLE_OPTIONS = {
    "decimal": Annotated[
        str | None, typer.Option(metavar="MARK", help="The decimal mark, '.' or ','.")
    ],
    "day_first": Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ],
    "sheet": Annotated[str | None, typer.Option(metavar="NAME", help="The workbook's sheet.")],
    "encoding": Annotated[
        str | None, typer.Option(metavar="NAME", help="The text encoding, such as cp1252.")
    ],
}


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's options, gathered into its parameter `options`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        options = TableOptions(**{name: given.pop(name) for name in _TABLE_OPTIONS})
        _protect_inputs(given)
        command(**given, options=options)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _TABLE_OPTIONS.items()
    ]
    gathered.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    gathered.__annotations__ = {p.name: p.annotation for p in [*own, *added]}
    return gathered


def _protect_inputs(given: dict[str, Any]) -> None:
    files = {
        name: path for name, path in given.items() if isinstance(path, Path) and path.is_file()
    }
    outputs = [files.pop(name) for name in ("out", "report") if name in files]
    for output in outputs:
        if any(map(output.samefile, files.values())):
            raise ValueError(f"{output} is an input, and writing to it would lose it")


def tell(line: str) -> None:
    """Say something to the user, on standard error."""
    typer.echo(line, err=True)
