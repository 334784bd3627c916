import sys
from typing import Annotated

import typer

from latentloop.cli.options import ModelOut, Names, ReportOut, TableFile, reads_table
from latentloop.cli.output import progress, save_report, tell
from latentloop.files.options import TableOptions


@reads_table
def fit_sensor(
    file: TableFile,
    out: ModelOut,
    options: TableOptions,
    target: Annotated[list[str], typer.Option(help="The lab column; repeat for several.")],
    columns: Annotated[Names, typer.Option(help="Tags to use; all numbers if unset.")] = None,
    exclude: Annotated[Names, typer.Option(help="Columns to leave out.")] = None,
    select: Annotated[
        str | None, typer.Option(help="Search for the best variables, regions or delays.")
    ] = None,
    components: Annotated[
        str | None,
        typer.Option(metavar="N|auto", help="By default 1 with --select, and auto without."),
    ] = None,
    max_delay: Annotated[int, typer.Option(help="The longest delay of a tag, in rows.")] = 0,
    snv: Annotated[
        bool, typer.Option("--snv", help="Centre and scale each row, for spectra.")
    ] = False,
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="Validate on random rows: they are independent.")
    ] = False,
    regions: Annotated[int, typer.Option(help="The most regions or delay windows.")] = 8,
    max_width: Annotated[int | None, typer.Option(help="The widest region or window.")] = None,
    population: Annotated[int, typer.Option(help="Individuals in the search.")] = 100,
    generations: Annotated[int, typer.Option(help="Generations of each search.")] = 150,
    restarts: Annotated[int, typer.Option(help="Searches, of which the fittest is kept.")] = 10,
    confidence: Annotated[float, typer.Option(help="Of the prediction intervals.")] = 0.95,
    seed: Annotated[int, typer.Option(help="The same seed gives the same sensor.")] = 0,
    report: ReportOut = None,
) -> None:
    """Fit a soft sensor that predicts lab values. Prints its equation as CSV."""
    from latentloop.files.models import save_model
    from latentloop.files.tables import read_table, write_table
    from latentloop.models.sensors.search import Search
    from latentloop.offline import sensor

    search = (
        Search(select, population, generations, restarts, regions, max_width) if select else None
    )
    components = components or ("1" if select else "auto")
    if components != "auto" and not components.isdecimal():
        raise ValueError(f"--components must be a whole number or auto, not {components!r}")
    table = read_table(file, options, tell)
    named = [table.typed_names(names) for names in (target, columns, exclude)]
    with progress("Searching") as advance:
        fitted = sensor.fit(
            table, *named, max_delay=max_delay, tell=tell, search=search,
            n_components=None if components == "auto" else int(components), snv=snv,
            shuffle=shuffle, confidence=confidence, seed=seed, progress=advance,
        )  # fmt: skip
    save_model(fitted.saved, out)
    write_table(sensor.equation(fitted), sys.stdout)
    finding = sensor.finding(fitted)
    tell(f"{finding}\nSaved the sensor to {out}.")
    if report is not None:
        from latentloop.views.charts.sensors import sensor_sections

        sections = sensor_sections(
            fitted.model, fitted.terms, fitted.held_out, fitted.frequency, fitted.saved.units
        )
        save_report(report, f"Soft sensor from {table.source}", finding, sections)
