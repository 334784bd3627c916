from pathlib import Path
from typing import Annotated

import typer

from latentloop.cli.options import ModelOut, Names, ReportOut, TableFile, reads_table
from latentloop.cli.output import save_report, tell
from latentloop.files.options import TableOptions

Name = str | None


@reads_table
def fit_batches(
    file: TableFile,
    out: ModelOut,
    options: TableOptions,
    batch: Annotated[Name, typer.Option(help="The column that names each row's batch.")] = None,
    time: Annotated[Name, typer.Option(help="The column that orders a batch's rows.")] = None,
    columns: Annotated[Names, typer.Option(help="Variables to use; all numbers if unset.")] = None,
    exclude: Annotated[Names, typer.Option(help="Variables to ignore.")] = None,
    outcomes: Annotated[
        Path | None, typer.Option(help="A table of outcomes, with a row for each batch.")
    ] = None,
    target: Annotated[Names, typer.Option(help="Outcomes to forecast.")] = None,
    spec: Annotated[
        Names, typer.Option(metavar="NAME=LOW:HIGH", help="An outcome's limits, for a verdict.")
    ] = None,
    label: Annotated[Name, typer.Option(help="A column of grades, for a verdict.")] = None,
    good: Annotated[Name, typer.Option(help="The grade of a good batch.")] = None,
    method: Annotated[str, typer.Option(help="auto, pca, pls, parafac, tucker or npls.")] = "auto",
    components: Annotated[int, typer.Option(help="The number of components.")] = 3,
    align: Annotated[str, typer.Option(help="auto, time, warp, indicator or stretch.")] = "auto",
    indicator: Annotated[Name, typer.Option(help="A variable that marks progress.")] = None,
    false_alarm_rate: Annotated[
        float, typer.Option(help="The share of normal batches that may ever pass a limit.")
    ] = 0.05,
    keep_all: Annotated[
        bool, typer.Option("--keep-all", help="Learn even from batches that stand out.")
    ] = False,
    check: Annotated[Path | None, typer.Option(help="Other batches to report on.")] = None,
    report: ReportOut = None,
) -> None:
    """Learn batch trajectories, to judge a batch while it runs. It can forecast outcomes too."""
    from latentloop.files.models import save_model
    from latentloop.files.tables import read_table
    from latentloop.offline import batches

    table = read_table(file, options, tell)
    graded = None if outcomes is None else read_table(outcomes, options, tell)
    checked = table if check is None else read_table(check, options, tell)
    goals = batches.Goals((graded or table).typed_names(target), spec or (), label, good, graded)
    saved = batches.fit(
        table, goals, batch=batch, time=time, columns=table.typed_names(columns),
        exclude=table.typed_names(exclude), indicator=indicator, tell=tell, method=method,
        n_components=components, align=align, false_alarm_rate=false_alarm_rate,
        leave_out=not keep_all,
    )  # fmt: skip
    stored = saved.unpack(batches.BatchFile)
    followed = batches.follow(stored, checked)
    save_model(saved, out)
    tell(f"Saved the batch model to {out}.")
    courses = {name: course for name, (_, course) in followed.items()}
    finding = batches.finding(courses, checked.source)
    tell(finding)
    if report is not None:
        from latentloop.views.charts.batches import batch_sections

        values = checked.numbers(stored.variables).to_numpy()
        rows = {name: values[at] for name, (at, _) in followed.items()}
        sections = batch_sections(stored.model, courses, rows, stored.watched, stored.targets)
        save_report(report, f"Batches in {checked.source}", finding, sections)
