"""Pseudo-random binary signals."""

import numpy as np

from latentloop.models.plain import Array

Seed = int | np.random.SeedSequence | np.random.Generator | None

# For each degree n, the powers t that make xⁿ + Σ xᵗ + 1 a primitive polynomial modulo 2.
_TAPS = {
    7: [6], 8: [7, 6, 1], 9: [5], 10: [7], 11: [9], 12: [11, 10, 4], 13: [12, 11, 8],
    14: [13, 12, 2], 15: [14], 16: [15, 13, 4], 17: [14], 18: [11], 19: [18, 17, 14], 20: [17],
    21: [19], 22: [21], 23: [18], 24: [23, 22, 17], 25: [22], 26: [25, 24, 20], 27: [26, 25, 22],
    28: [25], 29: [27], 30: [29, 28, 7], 31: [28], 32: [31, 30, 10],
}  # fmt: skip


def prbs(n_samples: int, n_inputs: int = 1, hold: int = 1, seed: Seed = 0) -> Array:
    """Signals of ±1, one to a column, each level held for `hold` samples.

    The columns are stretches of one maximum-length sequence that do not overlap, so that none is a
    delayed copy of another. `seed` chooses where in the sequence they start.
    """
    for name, count in [("n_samples", n_samples), ("n_inputs", n_inputs), ("hold", hold)]:
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}")
    n_levels = -(-int(n_samples) // int(hold))
    n_bits = max((n_levels * int(n_inputs)).bit_length(), 7)
    if n_bits not in _TAPS:
        raise ValueError(f"{n_levels * n_inputs} levels are more than one sequence holds")
    start = np.random.default_rng(seed).integers(1, 2**n_bits) >> np.arange(n_bits) & 1
    bits = _shift_register(start, n_levels * n_inputs)
    levels = 2.0 * bits.reshape(n_inputs, n_levels).T - 1
    return levels[np.arange(n_samples) // hold]


def _shift_register(start: Array, length: int) -> Array:
    """s[k + n] = s[k] + Σ s[k + t], modulo 2. scipy.signal has it, but takes a second to import."""
    n, bits = len(start), start.astype(bool)
    while len(bits) < length:
        # Squaring the polynomial doubles every lag, so many bits follow at once.
        stride = 1 << ((len(bits) // n).bit_length() - 1)
        latest, count = bits[-n * stride :], (n - _TAPS[n][0]) * stride
        tapped = [latest[t * stride :][:count] for t in (0, *_TAPS[n])]
        bits = np.append(bits, np.logical_xor.reduce(tapped))
    return bits[:length]
