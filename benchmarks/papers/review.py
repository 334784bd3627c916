"""Estienne, Vander Heyden and Massart, Chemometrics and modeling, Chimia 55:70 (2001)"""

from collections.abc import Iterator

from benchmarks.papers import Claim, close, out_of_reach
from latentloop.models.calibration.agreement import check_agreement


def claims() -> Iterator[Claim]:
    found = check_agreement(range(6), [0, 1.1, 2.0, 3.1, 3.8, 10.0])
    yield close("Single-median slope", 1.03, found.lines["single-median"].slope, 0.005)
    intercept = round(found.lines["single-median"].intercept, 12) + 0.0
    yield close("Single-median intercept", 0, intercept, 0.005)
    last = found.outliers == [5]
    yield Claim("Outliers among the six points", "the last", len(found.outliers), last)
    yield out_of_reach(
        "Score and projection-pursuit plots of Maillard and air samples",
        "plots",
        "The review does not give the data.",
    )
