"""Seeded domains whose truth is known, shared with the benchmarks."""

import numpy as np
import pandas as pd

CORN_PAIRS = [("m5", "mp5"), ("m5", "mp6"), ("mp5", "m5")]
CHANGES = ["gain", "offset", "wavelength shift", "noise"]


def spectra(rng, rows, interferent=0.0, channels=150, level=0.0, baseline=0.0):
    """Three overlapping bands, of which the first is y, and perhaps a fourth on top of it."""
    axis = np.linspace(0, 1, channels)
    bands = [(0.5, 0.06), (0.38, 0.08), (0.68, 0.07), (0.54, 0.05)]
    pure = np.array([np.exp(-0.5 * ((axis - at) / width) ** 2) for at, width in bands])
    amounts = rng.normal(size=(rows, 4)) * [1, 1, 1, interferent] + [level, 0, 0, 2 * interferent]
    X = amounts @ pure + baseline * axis + 0.02 * rng.normal(size=(rows, channels))
    return X, amounts[:, 0] + 0.03 * rng.normal(size=rows)


def corn_cases(data, pairs=CORN_PAIRS, seed=None):
    """(X, y, X_target, y_target): even rows on one instrument, odd on another, or random halves."""
    tables = {
        name: pd.read_csv(data / "corn" / f"corn_{name}.csv", index_col=0).to_numpy()
        for name in ("m5", "mp5", "mp6")
    }
    old = (np.arange(80) if seed is None else np.random.default_rng(seed).permutation(80)) % 2 == 0
    return [
        (tables[a][old, 4:], tables[a][old, p], tables[b][~old, 4:], tables[b][~old, p])
        for a, b in pairs
        for p in range(4)
    ]


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def changed_instrument(rng, change, rows=60, channels=100):
    """(X, y, X_target, y_target), where the target's instrument differs by `change`."""
    (X, y), (target, truth) = (spectra(rng, rows, channels=channels) for _ in range(2))
    axis = np.linspace(0, 1, channels)
    if change == "gain":
        target = target * (1.1 + 0.2 * axis)
    elif change == "offset":
        target = target + 0.3 + 0.5 * axis
    elif change == "wavelength shift":
        target = np.array([np.interp(axis + 0.01, axis, row) for row in target])
    elif change == "noise":
        target = target + 0.06 * rng.normal(size=target.shape)
    return X, y, target, truth
