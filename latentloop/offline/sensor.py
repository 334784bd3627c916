"""Soft sensors on users' tables."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from latentloop.files.models import SavedModel, digest
from latentloop.files.names import listing
from latentloop.files.tables import Table
from latentloop.models.plain import Array, to_plain
from latentloop.models.sensors.design import delayed
from latentloop.models.sensors.fitting import SensorFit, fill_with_means, fit_sensor
from latentloop.models.sensors.model import SensorModel
from latentloop.models.sensors.search import Search
from latentloop.offline.kinds import Fitted, FitTools, KeepRows, Names
from latentloop.offline.sampling import delay_places, on_grid, usual_step

MOST_STORED_CELLS = 5_000_000
MOST_TARGETS_TOLD = 5


@dataclass(frozen=True)
class FittedSensor:
    """A saved model and the tables that explain it.

    `held_out` has the lab values and their predictions under "lab" and "predicted". `frequency`
    is tags by delays, or None when nothing was selected.
    """

    saved: SavedModel
    model: SensorModel
    terms: pd.DataFrame
    held_out: pd.DataFrame
    frequency: pd.DataFrame | None


def command(
    table: Table,
    tools: FitTools,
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
    keep_rows: KeepRows = False,
) -> Fitted:
    """Fit a soft sensor that predicts lab values. Prints its equation as CSV."""
    search = (
        Search(select, population, generations, restarts, regions, max_width) if select else None
    )
    components = components or ("1" if select else "auto")
    if components != "auto" and not components.isdecimal():
        raise ValueError(f"--components must be a whole number or auto, not {components!r}")
    named = [table.typed_names(names) for names in (target, columns, exclude)]
    with tools.progress("Searching") as advance:
        found = fit(
            table, *named, max_delay=max_delay, tell=tools.tell, search=search,
            n_components=None if components == "auto" else int(components), snv=snv,
            shuffle=shuffle, confidence=confidence, seed=seed, progress=advance,
            keep_rows=keep_rows,
        )  # fmt: skip

    def sections() -> list[Any]:
        from latentloop.views.charts.sensors import sensor_sections  # plotly is slow to import

        return sensor_sections(
            found.model, found.terms, found.held_out, found.frequency, found.saved.units
        )

    title = f"Soft sensor from {table.source}"
    return Fitted(found.saved, "the sensor", finding(found), title, sections, equation(found))


def fit(
    table: Table,
    targets: Sequence[str],
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    *,
    max_delay: int = 0,
    keep_rows: bool = False,
    tell: Callable[[str], None] = lambda _: None,
    **settings: Any,
) -> FittedSensor:
    """Fit a sensor for `targets`. `settings` go to `fit_sensor`."""
    lab = table.numbers(dict.fromkeys(table.names(targets)))
    readings = table.numbers(table.names(columns) if columns else None, [*targets, *exclude])
    step, unit = usual_step(table) if max_delay > 0 else (None, "")
    positions = delay_places(table, max_delay)
    X, Y = (on_grid(part, positions).to_numpy() for part in (readings, lab))
    tags, targets = list(readings.columns), list(lab.columns)
    found = fit_sensor(X, Y, tags=tags, targets=targets, max_delay=max_delay, **settings)
    if len(found.rows) < len(lab):
        tell(f"Used the {len(found.rows):,} of {len(lab):,} rows with lab values and readings.")
    model, search = found.model.without_unused_tags(), settings.get("search")
    training = {
        "file": table.source,
        "rows": len(found.rows),
        "sample_seconds": step if unit == "s" else None,
        "other_step": [step, unit] if step and unit != "s" else None,
        "search": search and asdict(search),
        "seed": settings.get("seed", 0),
    }
    rows = on_grid(readings[model.tags], positions).to_numpy()
    training["digest"] = digest(np.hstack([rows, Y]))
    if storable := keep_rows and rows.size <= MOST_STORED_CELLS:
        training["lab"] = to_plain(Y)
    elif keep_rows:
        tell(f"The model file leaves out the training rows, which hold {rows.size:,} values.")
    saved = SavedModel(
        kind="sensor", columns=model.tags, units=table.units_of([*model.tags, *targets]),
        training=training, model=to_plain(model), rows=rows if storable else None,
    )  # fmt: skip
    known = lab.iloc[np.searchsorted(positions, found.rows)]
    predicted = pd.DataFrame(found.held_out, known.index, known.columns)
    return FittedSensor(
        saved,
        model,
        _term_table(found, X, Y, searched=search is not None),
        pd.concat({"lab": known, "predicted": predicted}, axis=1),
        pd.DataFrame(found.frequency, index=tags) if search else None,
    )


def score(saved: SavedModel, table: Table) -> pd.DataFrame:
    """Each target's estimate and interval, and whether the row lies within the model."""
    model = saved.unpack(SensorModel)
    readings, positions = spaced_readings(saved, model, table)
    found = model.predict(readings)
    parts = {"predicted": found.value, "low": found.low, "high": found.high}
    columns = {
        f"{target}_{name}": values[positions, number]
        for number, target in enumerate(model.targets)
        for name, values in parts.items()
    }
    return pd.DataFrame(columns | {"reliable": found.reliable[positions]})


def spaced_readings(saved: SavedModel, model: SensorModel, table: Table) -> tuple[Array, Array]:
    """The sensor's tags, with empty rows for gaps in time, and where the table's rows are."""
    step, unit = saved.training.get("other_step") or (saved.training.get("sample_seconds"), "s")
    actual, its_unit = usual_step(table)
    if model.max_delay and step and actual and its_unit == unit and abs(actual / step - 1) > 0.05:
        raise ValueError(
            f"the sensor's delays count rows {step:g} {unit} apart, but those of {table.source} "
            f"are {actual:g} {unit} apart"
        )
    positions = delay_places(table, model.max_delay)
    return on_grid(table.numbers(model.tags), positions).to_numpy(), positions


def training_rows(saved: SavedModel, source: Table | None = None) -> tuple[Array, Array]:
    """The readings (by `saved.columns`) and lab values, in time order, with NaN where missing."""
    if source is not None:
        model = saved.unpack(SensorModel)
        readings, positions = spaced_readings(saved, model, source)
        lab = on_grid(source.numbers(model.targets), positions).to_numpy()
        saved.check_rows(np.hstack([readings, lab]), source.source)
        return readings, lab
    if saved.rows is None or "lab" not in saved.training:
        raise ValueError("the model holds no training rows; give its table with --source")
    return saved.rows, np.array(saved.training["lab"], dtype=float)


def equation(fitted: FittedSensor) -> pd.DataFrame:
    """The terms, and then each target's intercept."""
    model = fitted.model
    intercepts = {"target": model.targets, "tag": "(intercept)", "coefficient": model.pls.intercept}
    table = pd.concat([fitted.terms, pd.DataFrame(intercepts)], ignore_index=True)
    return table.astype({"delay": "Int64"})


def finding(fitted: FittedSensor) -> str:
    """What an engineer needs to know first."""
    model = fitted.model
    scores = "; ".join(
        f"{model.targets[at]} with r² {model.r2[at]:z.3f} and RMSE {model.rmse[at]:.4g}"
        for at in np.sort(model.r2.argsort()[:MOST_TARGETS_TOLD])
    )
    if (rest := len(model.targets) - MOST_TARGETS_TOLD) > 0:
        scores += f"; and {rest:,} more with a higher r²"
    text = (
        f"On held-out rows the sensor predicts {scores}. It uses {len(model.term_tags):,} term(s) "
        f"and {model.pls.n_components} component(s)."
    )
    if useless := [name for name, r2 in zip(model.targets, model.r2, strict=True) if r2 < 0.05]:
        text += f" For {listing(useless)} that is about as good as the mean: do not use it."
        if model.pls.n_components == 1 and fitted.frequency is not None:
            text += " Try --components auto or, for spectra, --snv."
        return text
    against = (fitted.terms["coefficient"] * fitted.terms["correlation"] < 0).sum()
    if against:
        text += f" {against:,} coefficient(s) oppose their tag's correlation with the lab value."
    return text


def _term_table(found: SensorFit, X: Array, Y: Array, searched: bool) -> pd.DataFrame:
    """One row for each term and target."""
    model, pls = found.model, found.model.pls
    terms = delayed(model.prepare(X), found.rows, model.term_tags, model.term_delays)
    terms = (fill_with_means(terms) - pls.x_mean) / pls.x_scale
    lab = (Y[found.rows] - pls.y_mean) / pls.y_scale
    frames = []
    for number, target in enumerate(model.targets):
        columns = {
            "target": target,
            "tag": np.array(model.tags)[model.term_tags],
            "delay": model.term_delays,
            "coefficient": pls.coefficients[:, number],
            "standardised": pls.coefficients[:, number] * pls.x_scale / pls.y_scale[number],
            "correlation": lab[:, number] @ terms / (len(lab) - 1),
            "vip": pls.vip,
        }
        if searched:
            columns["chosen"] = found.frequency[model.term_tags, model.term_delays]
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)
