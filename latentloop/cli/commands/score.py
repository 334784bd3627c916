"""`latentloop score`: apply a saved model to a table."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from latentloop.cli.app import app
from latentloop.cli.options import ModelFile, TableFile, TableOptions, reads_table, tell


@app.command()
@reads_table
def score(
    model: ModelFile,
    file: TableFile,
    options: TableOptions,
    out: Annotated[Path | None, typer.Option(help="Write the CSV to this file.")] = None,
) -> None:
    """Score a table with a saved model. Prints CSV, one row per input row."""
    from latentloop.files.models import load_model
    from latentloop.files.tables import read_table, write_table
    from latentloop.offline.scoring import score_table

    saved = load_model(model)
    write_table(score_table(saved, read_table(file, options, tell)), out or sys.stdout)
