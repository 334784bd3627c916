"""`fit dynamics` and its `score`: identification on users' tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from latentloop.files.models import SavedModel
from latentloop.files.names import listing
from latentloop.files.runs import Run, split_runs
from latentloop.files.tables import Table
from latentloop.models.dynamics.model import DynamicModel
from latentloop.models.dynamics.pairs import PairTimes, pair_times
from latentloop.models.dynamics.runs import run_slices
from latentloop.models.plain import Array, to_plain
from latentloop.offline.kinds import Fitted, FitTools, Names
from latentloop.offline.recorded import UNSTATED, RecordedRuns, converted, gather_runs


@dataclass
class NamedDynamics:
    """A model and its outputs' names. `time_unit` is None if the rows had no times."""

    dynamics: DynamicModel
    outputs: list[str]
    time_unit: str | None = None

    def __post_init__(self) -> None:
        if len(self.outputs) != len(self.dynamics.y0):
            raise ValueError(f"{len(self.dynamics.y0)} outputs have {len(self.outputs)} names")


def command(
    table: Table,
    tools: FitTools,
    inputs: Annotated[list[str], typer.Option(help="The columns that were moved, with commas.")],
    outputs: Annotated[list[str], typer.Option(help="The columns that respond, with commas.")],
    more: Annotated[
        list[Path] | None, typer.Argument(help="Tables of further runs.", show_default=False)
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Names the runs, if it is not like `Run`.")
    ] = None,
    leave_out: Annotated[
        Names,
        typer.Option(metavar="FROM..TO", help="Times to leave out; repeat it. @FILE for one's."),
    ] = None,
    sample_time: Annotated[
        float | None, typer.Option(help="The time between rows, if they have no times; else 1.")
    ] = None,
    blend: Annotated[
        Names, typer.Option(help="Inputs with a fixed sum, such as fractions.")
    ] = None,
    refine: Annotated[
        bool, typer.Option("--refine/--latent", help="Refine the model, or keep it purely latent.")
    ] = True,
) -> Fitted:
    """Identify gains, time constants and dead times from step tests or any other moves."""
    inputs, outputs, blend = (table.typed_names(names) for names in (inputs, outputs, blend))
    tables = [table, *map(tools.read, more or ())]
    record = gather_runs(tables, run, leave_out or (), sample_time, tools.tell)
    saved = fit(record, inputs, outputs, blend, refine)
    named, fits, pairs = saved.unpack(NamedDynamics), fits_table(saved), pairs_table(saved)
    tools.tell(pairs.to_string())
    tools.tell(fits.to_string())

    def sections() -> list[Any]:
        from latentloop.views.charts.dynamics import dynamics_sections  # plotly is slow to import

        shown = _fitted_runs(named, inputs, record)
        return dynamics_sections(named.dynamics, inputs, pairs, fits, *shown, named.time_unit)

    return Fitted(saved, "the model", finding(saved), f"Dynamics of {record.source}", sections)


def fit(
    record: RecordedRuns,
    inputs: Sequence[str],
    outputs: Sequence[str],
    blend: Sequence[str] = (),
    refine: bool = True,
) -> SavedModel:
    """Identify the named columns. The inputs in `blend` have a fixed sum."""
    from latentloop.models.dynamics.recorded import identify  # scoring need not wait for it

    if both := [name for name in inputs if name in outputs]:
        raise ValueError(f"{listing(both)} cannot be both an input and an output")
    if stray := [name for name in blend if name not in inputs]:
        raise ValueError(f"{listing(stray)} is in the blend, but is not an input")
    U, Y = record.take(inputs), record.take(outputs)
    constraints, labels = np.isin(inputs, blend) if blend else None, U.index.to_numpy()
    model = identify(U, Y, record.period, refine, constraints=constraints, runs=labels)
    return SavedModel(
        kind="dynamics",
        columns=list(inputs),
        units=record.runs[0][0].units_of([*inputs, *outputs]),
        training={
            "file": record.source,
            "rows": sum(int((run.rows >= 0).sum()) for _, run in record.runs),
            "blend": list(blend),
            "step_test": model.latent is None and model.blocks is None,
            "ranges": {k: [float(v.min()), float(v.max())] for k, v in (*U.items(), *Y.items())},
        },
        model=to_plain(NamedDynamics(model, list(outputs), record.unit)),
    )


def score(saved: SavedModel, table: Table) -> pd.DataFrame:
    """Each output's free-running prediction, and its residual if the table has that output."""
    named = saved.unpack(NamedDynamics)
    model, found = named.dynamics, split_runs(table) if len(table.frame) > 1 else None
    if found and found.period:
        period = converted(found.period, found.unit or UNSTATED, named.time_unit)
        if period and not np.isclose(period, model.sample_time, 0.01, 0):
            raise ValueError(
                f"{table.source} has a row every {period:g} {named.time_unit}, "
                f"but the model was fitted to one every {model.sample_time:g}"
            )
    inputs = table.numbers(saved.columns)
    if empty := list(inputs.columns[inputs.isna().all()]):
        raise ValueError(f"{table.source} has no values of the input {listing(empty)}")
    measured = pd.DataFrame(np.nan, range(len(inputs)), named.outputs)
    if present := list(filter(table.has, named.outputs)):
        measured[present] = table.numbers(present).to_numpy()
    predicted = np.full(measured.shape, np.nan)
    for run in found.runs if found else [Run("", np.zeros(1, dtype=int))]:
        outputs = _free_run(model, run.take(inputs), run.take(measured))
        predicted[run.rows[run.rows >= 0]] = outputs[run.rows >= 0]
    residuals = (measured - predicted).dropna(axis=1, how="all")
    columns = {f"{name}_predicted": own for name, own in zip(measured, predicted.T, strict=True)}
    columns |= {f"{name}_residual": values.to_numpy() for name, values in residuals.items()}
    return pd.DataFrame(columns)


def _free_run(
    model: DynamicModel, inputs: pd.DataFrame, measured: pd.DataFrame, own_level: bool = False
) -> Array:
    """From rest at the operating point, or at the first row's inputs if that fits better.

    An integrating output starts from its first reading.
    """
    U, Y = inputs.interpolate(limit_direction="both").to_numpy(), measured.to_numpy()
    if np.isnan(U).any():
        return np.full(Y.shape, np.nan)
    runs = [model.simulate(U, rest) for rest in (None, U[0])]
    for outputs in runs:
        errors = measured - outputs
        level = errors.mean() if own_level else errors.bfill().iloc[0] * model.integrating
        outputs += level.fillna(0).to_numpy()
    scale = measured.std().to_numpy() + 1e-300
    return min(runs, key=lambda outputs: np.nansum(np.abs(Y - outputs) / scale))


def _fitted_runs(
    named: NamedDynamics, inputs: Sequence[str], record: RecordedRuns
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The measured and the free-running outputs of all runs, end to end, each at its own level."""
    U, Y = record.take(inputs), record.take(named.outputs)
    runs = run_slices(U.index, len(U))
    predicted = np.vstack([_free_run(named.dynamics, U[run], Y[run], True) for run in runs])
    title = f"Time ({record.unit})" if record.unit else "Time"
    times = pd.Index(record.period * np.arange(len(U)), name=title)
    return Y.set_axis(times), pd.DataFrame(predicted, times, named.outputs)


def fits_table(saved: SavedModel) -> pd.DataFrame:
    named = saved.unpack(NamedDynamics)
    fits = {"Free-run fit": named.dynamics.fit, "One-step fit": named.dynamics.one_step_fit}
    columns = {k: [f"{fit:z.1f}%" for fit in v] for k, v in fits.items() if v is not None}
    return pd.DataFrame(columns, pd.Index(named.outputs, name="Output"))


def pairs_table(saved: SavedModel) -> pd.DataFrame:
    """Each pair's gain with its 95% interval, its time constants and its dead time, as text."""
    named, rows = saved.unpack(NamedDynamics), []
    model, unit = named.dynamics, named.time_unit
    if unit is None and model.sample_time == 1:
        unit = "samples"
    for i, of_output in enumerate(pair_times(model)):
        rate = f" per {(unit or UNSTATED).replace('samples', 'sample').replace('units', 'unit')}"
        for gain, error, times in zip(model.gain[i], model.gain_sd[i], of_output, strict=True):
            size = (
                f"{gain:.3g} ± {_number(1.96 * error, 2)}"
                if gain
                else f"not seen, within ±{_number(1.96 * error, 2)}"
            )
            rows.append([size + rate * bool(model.integrating[i]), *_times(times)])
    headings = [f"{name} ({unit or UNSTATED})" for name in ("Time constants", "Dead time")]
    pairs = pd.MultiIndex.from_product([named.outputs, saved.columns], names=["Output", "Input"])
    return pd.DataFrame(rows, pairs, ["Gain", *headings])


def _times(times: PairTimes | None) -> list[str]:
    if times is None:
        return ["–", "–"]
    about = "" if times.exact else "about "
    parts = [", ".join(map(_number, times.time_constants)) or "0"]
    parts += [f"damping {times.damping:.2g}"] if times.damping else []
    parts += [f"lead {_number(lead)}" for lead in times.leads]
    return [about + "; ".join(parts), about + _number(times.dead_time)]


def _number(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):g}"


def finding(saved: SavedModel) -> str:
    """How good the model is, and what the rows left open."""
    named, stepped = saved.unpack(NamedDynamics), saved.training.get("step_test")
    model, sentences = named.dynamics, []
    outputs = np.array(named.outputs)
    if model.fit is not None:
        rows = "the step test's own rows" if stepped else "held-out rows"
        sentences.append(
            f"Running free on {rows}, the model fits {model.fit.mean():z.1f}% on average; "
            "noise in those rows counts against it."
        )
    if ramps := outputs[model.integrating].tolist():
        sentences.append(f"After a step {listing(ramps)} ramps, so its gains are rates.")
    proven = np.abs(model.gain) > 1.96 * model.gain_sd
    if idle := outputs[~(proven if stepped else model.gain).any(axis=1)].tolist():
        sentences.append(f"No input was seen to move {listing(idle)}.")
    if unproven := np.array(saved.columns)[~proven.any(axis=0)].tolist():
        sentences.append(
            f"No gain of {listing(unproven)} is proven; move it further or for longer."
        )
    if stepped and not proven.all():
        sentences.append("Where an interval includes zero, the times are not known either.")
    return " ".join(sentences)
