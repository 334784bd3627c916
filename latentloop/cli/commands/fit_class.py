from typing import Annotated

import typer

from latentloop.cli.options import ModelOut, Names, ReportOut, TableFile, reads_table
from latentloop.cli.output import save_report, tell
from latentloop.files.options import TableOptions


@reads_table
def fit_class(
    file: TableFile,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column of grades.")],
    good: Annotated[
        list[str], typer.Option(metavar="VALUE", help="A good grade; repeat it for several.")
    ],
    out: ModelOut,
    options: TableOptions,
    columns: Annotated[Names, typer.Option(help="Variables to use; all numbers if unset.")] = None,
    exclude: Annotated[Names, typer.Option(help="Variables to ignore.")] = None,
    components: Annotated[
        int | None, typer.Option(help="The number of components; cross-validated if unset.")
    ] = None,
    sensitivity: Annotated[
        float | None, typer.Option(help="The share of good rows to pass; equal error if unset.")
    ] = None,
    specificity: Annotated[
        float | None, typer.Option(help="Or the share of defective rows to catch.")
    ] = None,
    confidence: Annotated[
        float, typer.Option(help="Of the T² and SPE limits, past which a row is unknown.")
    ] = 0.95,
    distribution: Annotated[str, typer.Option(help="auto, normal, triangular or beta.")] = "auto",
    remove_outliers: Annotated[
        bool, typer.Option("--remove-outliers", help="Refit without rows past both limits.")
    ] = False,
    fixed: Annotated[Names, typer.Option(help="Variables that a repair cannot change.")] = None,
    keep_sum: Annotated[Names, typer.Option(help="Variables whose sum a repair keeps.")] = None,
    margin: Annotated[
        float, typer.Option(help="How far past the threshold a repair aims, in class sds.")
    ] = 0.5,
    report: ReportOut = None,
) -> None:
    """Learn from graded rows to flag defective ones and repair them.

    A report is written beside the model, unless --report names another place.
    """
    from latentloop.files.models import save_model
    from latentloop.files.names import spelled
    from latentloop.files.tables import read_table
    from latentloop.models.classes.model import ClassModel
    from latentloop.offline import classes, verdicts
    from latentloop.views.charts.classes import class_sections

    report = report or out.parent / f"{out.stem}.report.html"
    table = read_table(file, options, tell)
    [label] = table.names([label])
    settings = classes.Settings(
        label, [spelled(table.value(label, grade)) for grade in good], components,
        sensitivity, specificity, confidence, distribution, remove_outliers,
        table.typed_names(fixed), table.typed_names(keep_sum), margin,
    )  # fmt: skip
    chosen = table.typed_names(columns), table.typed_names(exclude)
    saved, row_names = classes.fit(table, settings, *chosen, tell)
    save_model(saved, out)
    model = saved.unpack(ClassModel)
    summary = classes.summary(model)
    tell("\n".join([*summary, f"Saved the class model to {out}."]))
    X, is_good = classes.training_rows(saved)
    sections = class_sections(
        model, X, is_good, row_names, lambda rows: verdicts.score_rows(saved, rows)
    )
    save_report(report, f"Class model of {label} in {table.source}", " ".join(summary), sections)
