from pathlib import Path
from typing import Annotated

import typer

from latentloop.cli.options import ModelOut, Names, ReportOut, TableFile, reads_table
from latentloop.cli.output import save_report, tell
from latentloop.files.options import TableOptions


@reads_table
def fit_faults(
    file: TableFile,
    out: ModelOut,
    options: TableOptions,
    columns: Annotated[Names, typer.Option(help="Columns to watch; all numbers if unset.")] = None,
    exclude: Annotated[Names, typer.Option(help="Columns to leave out.")] = None,
    inputs: Annotated[
        Names, typer.Option(help="Columns of planned moves, whose effects raise no alarm.")
    ] = None,
    false_alarm_rate: Annotated[
        float, typer.Option(help="The share of normal rows that may pass a limit.")
    ] = 0.01,
    lags: Annotated[
        int | None, typer.Option(help="Earlier rows that predict each row; tuned if unset.")
    ] = None,
    check: Annotated[
        Path | None, typer.Option(help="Another table to search for faults and report on.")
    ] = None,
    report: ReportOut = None,
) -> None:
    """Learn normal operation, to detect faults and name their cause. Rows are consecutive."""
    from latentloop.files.models import save_model
    from latentloop.files.tables import read_table
    from latentloop.offline import faults

    table = read_table(file, options, tell)
    checked = table if check is None else read_table(check, options, tell)
    columns, exclude, inputs = (table.typed_names(n) for n in (columns, exclude, inputs))
    saved = faults.fit(table, columns, exclude, inputs, false_alarm_rate, lags, tell)
    watched = faults.watch(saved, checked)
    save_model(saved, out)
    tell(f"Saved a fault model of {watched.variables.shape[1]} variables to {out}.")
    finding = faults.finding(watched, checked.source)
    tell(finding)
    if report is not None:
        from latentloop.views.charts.faults import fault_sections

        parts = fault_sections(watched.variables, watched.readings, watched.episodes(), saved.units)
        save_report(report, f"Faults in {checked.source}", finding, parts)
