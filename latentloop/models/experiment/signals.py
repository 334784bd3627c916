"""Pseudo-random binary signals."""

import numpy as np

from latentloop.models.plain import Array

Seed = int | np.random.SeedSequence | np.random.Generator | None


def prbs(n_samples: int, n_inputs: int = 1, hold: int = 1, seed: Seed = 0) -> Array:
    """Signals of ±1, one to a column, each level held for `hold` samples.

    The columns are stretches of one maximum-length sequence that do not overlap, so that none is a
    delayed copy of another. `seed` chooses where in the sequence they start.
    """
    from scipy.signal import max_len_seq  # takes a second to import

    for name, count in [("n_samples", n_samples), ("n_inputs", n_inputs), ("hold", hold)]:
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}")
    n_levels = -(-int(n_samples) // int(hold))
    n_bits = max((n_levels * int(n_inputs)).bit_length(), 7)
    start = np.random.default_rng(seed).integers(1, 2**n_bits) >> np.arange(n_bits) & 1
    bits, _ = max_len_seq(n_bits, start, length=n_levels * n_inputs)
    levels = 2.0 * bits.reshape(n_inputs, n_levels).T - 1
    return levels[np.arange(n_samples) // hold]
