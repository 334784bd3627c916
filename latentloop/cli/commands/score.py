import sys
from pathlib import Path
from typing import Annotated

import typer

from latentloop.cli.options import ModelFile, TableFile, reads_table
from latentloop.cli.output import tell
from latentloop.files.options import TableOptions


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
