from typing import Annotated

import typer

from latentloop.cli.options import ModelOut, ReportOut, TableFile, reads_table
from latentloop.cli.output import save_report, tell
from latentloop.files.options import TableOptions


@reads_table
def fit_dynamics(
    file: TableFile,
    out: ModelOut,
    options: TableOptions,
    inputs: Annotated[list[str], typer.Option(help="The columns that were moved, with commas.")],
    outputs: Annotated[list[str], typer.Option(help="The columns that respond, with commas.")],
    sample_time: Annotated[
        float | None, typer.Option(help="The time between rows, if they have no times; else 1.")
    ] = None,
    blend: Annotated[
        list[str] | None, typer.Option(help="Inputs with a fixed sum, such as fractions.")
    ] = None,
    refine: Annotated[
        bool, typer.Option("--refine/--latent", help="Refine the model, or keep it purely latent.")
    ] = True,
    report: ReportOut = None,
) -> None:
    """Identify gains, lags and dead times from evenly spaced rows."""
    from latentloop.files.models import save_model
    from latentloop.files.tables import read_table
    from latentloop.offline import dynamics

    table = read_table(file, options, tell)
    inputs, outputs, blend = (table.typed_names(names) for names in (inputs, outputs, blend))
    saved = dynamics.fit(table, inputs, outputs, sample_time, blend, refine)
    save_model(saved, out)
    summary, finding = dynamics.summary(saved), dynamics.finding(saved)
    tell((summary if len(outputs) > len(summary.columns) else summary.T).to_string())
    tell(finding)
    tell(f"Saved the model to {out}.")
    if report is not None:
        from latentloop.views.charts.dynamics import dynamics_sections

        named = saved.unpack(dynamics.NamedDynamics)
        runs = dynamics.run(saved, table)
        sections = dynamics_sections(named.dynamics, inputs, summary, *runs, named.time_unit)
        save_report(report, f"Dynamics of {table.source}", finding, sections)
