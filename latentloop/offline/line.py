"""An analyser checked against the lab, on users' tables."""

from dataclasses import dataclass
from typing import Annotated, Any

import pandas as pd
import typer

from latentloop.files.models import SavedModel
from latentloop.files.names import listing
from latentloop.files.tables import Table
from latentloop.models.calibration.agreement import AnalyserAgreement, Bias, check_agreement
from latentloop.models.calibration.lines import Line
from latentloop.models.plain import to_plain
from latentloop.offline.kinds import Fitted, FitTools

TESTED = "orthogonal without outliers"


@dataclass(frozen=True)
class AnalyserCheck:
    """`saved` holds the line that corrects the analyser."""

    saved: SavedModel
    agreement: AnalyserAgreement
    lab: pd.Series
    analyser: pd.Series


def command(
    table: Table,
    tools: FitTools,
    lab: Annotated[str | None, typer.Option("--lab", "--x", help="The reference column.")] = None,
    analyser: Annotated[
        str | None, typer.Option("--analyser", "--y", help="The column to check.")
    ] = None,
    method: Annotated[
        str | None, typer.Option(help="The line to save; else orthogonal without outliers.")
    ] = None,
    error_ratio: Annotated[
        float, typer.Option(help="The analyser's standard deviation of error over the lab's.")
    ] = 1.0,
    confidence: Annotated[float, typer.Option(help="Of the tests for bias.")] = 0.95,
) -> Fitted:
    """Check an analyser against the lab for bias and outliers. Prints the fitted lines as CSV."""
    check = fit(table, lab, analyser, method=method, error_ratio=error_ratio, confidence=confidence)
    lines = lines_table(check.agreement)

    def sections() -> list[Any]:
        from latentloop.views.charts.lines import line_sections  # plotly is slow to import

        return line_sections(check.agreement, lines, check.lab, check.analyser)

    what = f"the line ({check.saved.training['method']})"
    title = f"{check.analyser.name} against {check.lab.name}"
    return Fitted(check.saved, what, finding(check), title, sections, lines)


def fit(
    table: Table,
    lab: str | None = None,
    analyser: str | None = None,
    *,
    method: str | None = None,
    error_ratio: float = 1.0,
    confidence: float = 0.95,
) -> AnalyserCheck:
    """Compare two columns. A table of just two needs no names: the lab's comes first."""
    names = _column_names(table, lab, analyser)
    x, y = (column for _, column in table.numbers(names).items())
    agreement = check_agreement(x, y, error_ratio=error_ratio, confidence=confidence)
    if method is not None and method not in agreement.lines:
        raise ValueError(f"the method must be one of {listing(agreement.lines)}, not {method!r}")
    line = agreement.lines[method] if method else agreement.line
    if line.slope == 0:
        raise ValueError(f"{names[1]!r} does not follow {names[0]!r}, so no line can correct it")
    training = {"file": table.source, "rows": agreement.pairs, "lab": names[0]}
    saved = SavedModel(
        kind="line", columns=names[1:], units=table.units_of(names), model=to_plain(line),
        training=training | {"method": method or TESTED, "error_ratio": error_ratio},
    )  # fmt: skip
    return AnalyserCheck(saved, agreement, x, y)


def score(saved: SavedModel, table: Table) -> pd.DataFrame:
    """The analyser's readings on the lab's scale."""
    line = saved.unpack(Line)
    if line.slope == 0 or len(saved.columns) != 1:
        raise ValueError("the saved line model is damaged: it needs a slope and one column")
    return ((table.numbers(saved.columns) - line.intercept) / line.slope).add_suffix("_corrected")


def lines_table(agreement: AnalyserAgreement) -> pd.DataFrame:
    lines = agreement.lines | {TESTED: agreement.line}
    return pd.DataFrame(to_plain(lines)).T.rename_axis("method")


def finding(check: AnalyserCheck) -> str:
    agreement = check.agreement

    def told(kind: str, coefficient: str, bias: Bias) -> str:
        return (
            f"{'A' if bias.found else 'No'} {kind} bias was found: the {coefficient} is "
            f"{bias.estimate:.4g} ({agreement.confidence:.0%} interval {bias.low:.4g} to "
            f"{bias.high:.4g})."
        )

    sentences = [
        f"Compared {check.analyser.name} with {check.lab.name} on {agreement.pairs:,} rows.",
        told("constant", "intercept", agreement.constant),
        told("proportional", "slope", agreement.proportional),
    ]
    if agreement.offset.found:
        sentences.append(f"On average it reads {agreement.offset.estimate:+.4g} against the lab.")
    if abs(agreement.correlation) < 0.5:
        sentences.append(
            f"The two hardly follow each other (r = {agreement.correlation:z.2f}), so do not "
            "correct the analyser with this line."
        )
    if agreement.outliers:
        rows = listing(check.lab.index[agreement.outliers], most=10)
        sentences.append(f"The tests leave out {len(agreement.outliers):,} outlier(s): row {rows}.")
    return " ".join(sentences)


def _column_names(table: Table, lab: str | None, analyser: str | None) -> list[str]:
    if lab is not None and analyser is not None:
        names = table.names([lab, analyser])
        if names[0] == names[1]:
            raise ValueError(f"the lab and the analyser are both column {names[0]!r}")
        return names
    numeric = list(table.numbers().columns)
    if len(numeric) != 2:
        raise ValueError(f"name the columns with --lab and --analyser, from {listing(numeric)}")
    if lab is not None:
        return [*table.names([lab]), *table.numbers(exclude=[lab]).columns]
    if analyser is not None:
        return [*table.numbers(exclude=[analyser]).columns, *table.names([analyser])]
    return numeric
