import sys
from pathlib import Path
from typing import Annotated

import typer

from latentloop.cli.options import ReportOut, TableFile, reads_table
from latentloop.cli.output import save_report, tell
from latentloop.files.options import TableOptions


@reads_table
def fit_line(
    file: TableFile,
    options: TableOptions,
    lab: Annotated[str | None, typer.Option("--lab", "--x", help="The reference column.")] = None,
    analyser: Annotated[
        str | None, typer.Option("--analyser", "--y", help="The column to check.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Save a line that corrects readings.")] = None,
    method: Annotated[
        str | None, typer.Option(help="The line to save; else orthogonal without outliers.")
    ] = None,
    error_ratio: Annotated[
        float, typer.Option(help="The analyser's standard deviation of error over the lab's.")
    ] = 1.0,
    confidence: Annotated[float, typer.Option(help="Of the tests for bias.")] = 0.95,
    report: ReportOut = None,
) -> None:
    """Check an analyser against the lab for bias and outliers. Prints the fitted lines as CSV."""
    from latentloop.files.models import save_model
    from latentloop.files.tables import read_table, write_table
    from latentloop.offline import line

    table = read_table(file, options, tell)
    check = line.fit(
        table, lab, analyser, method=method, error_ratio=error_ratio, confidence=confidence
    )
    lines, finding = line.lines_table(check.agreement), line.finding(check)
    write_table(lines, sys.stdout)
    tell(finding)
    if out is not None:
        save_model(check.saved, out)
        tell(f"Saved the line ({check.saved.training['method']}) to {out}.")
    if report is not None:
        from latentloop.views.charts.lines import line_sections

        sections = line_sections(check.agreement, lines, check.lab, check.analyser)
        save_report(report, f"{check.analyser.name} against {check.lab.name}", finding, sections)
