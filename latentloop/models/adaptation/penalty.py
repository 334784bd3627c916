"""di-PLS's penalty: it turns each weight away from where the domains' covariances differ."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from latentloop.models.plain import Array

Penalty = float | Sequence[float] | str

CANDIDATES = np.r_[0, np.logspace(-1, 8, 73)]
# Above this many dimensions, updating one decomposition beats a new one for each component.
MOST_TO_DECOMPOSE = 220


def penalties_of(penalty: Penalty, n_components: int) -> list[float] | None:
    """One λ for each component, or None for "auto"."""
    if isinstance(penalty, str) and penalty == "auto":
        return None
    values = [penalty] * n_components if np.ndim(penalty) == 0 else list(np.asarray(penalty))
    valid = [float(v) for v in values if isinstance(v, Real) and 0 <= float(v) < np.inf]
    if len(valid) != len(values) or len(values) != n_components:
        raise ValueError(
            f"penalty must be 'auto', a number from 0 up, or {n_components} such numbers, "
            f"not {penalty!r}."
        )
    return valid


class DomainAlignment:
    """The kernel's `steer` for centred domains. `used` collects each component's λ.

    The weight solves (I + λ Σ|D| / v) w = w₀. Each D is the source's covariance less a target's,
    both deflated by their own scores, and v is the source's total variance, so λ has no units.
    With no `penalties`, as for PCA, which has no errors to validate, each λ is at the knee.
    """

    def __init__(self, source: Array, targets: list[Array], penalties: list[float] | None) -> None:
        self.penalties, self.used = penalties, list[float]()
        self.source, *self.targets = (_Covariance(rows) for rows in [source, *targets])
        self.variance = self.source.matrix.trace()
        self.first: tuple[Array, Array] | None = None

    def __call__(self, weight: Array, earlier: Array) -> Array:
        a = len(earlier)
        options = CANDIDATES if self.penalties is None else np.array(self.penalties[a : a + 1])
        best = 0
        if options.any() and np.isfinite(weight).all():
            gaps, axes = self._spectrum(weight)
            plain = weight @ axes
            turned = plain / (1 + np.outer(options / self.variance, gaps))
            turned /= np.sqrt(np.vecdot(turned, turned))[:, None]
            best = _knee(turned**2 @ gaps / self.variance, turned @ plain)
            weight = axes @ turned[best]
            weight -= weight @ earlier.T @ earlier
        self.used.append(float(options[best]))
        for domain in [self.source, *self.targets]:
            domain.deflate(weight)
        return weight

    def _spectrum(self, weight: Array) -> tuple[Array, Array]:
        """Eigenvalues and vectors of Σ|D|, at least as far as they bear on `weight`."""
        if len(self.targets) == 1 and len(weight) > MOST_TO_DECOMPOSE:
            values, axes = self._updated(weight)
            return np.abs(values), axes
        source = self.source.deflated()
        return gap_spectrum([source - target.deflated() for target in self.targets])

    def _updated(self, weight: Array) -> tuple[Array, Array]:
        """D's Ritz pairs in a rational Krylov space of `weight`, from the first D's decomposition.

        1 / (1 + λ|D|) is an integral of (D - iτ)⁻¹ over τ, so those solves span the answer for
        every λ. Deflation changes D by a low rank, so Woodbury's identity makes them cheap.
        """
        [target] = self.targets
        if self.first is None:
            self.first = np.linalg.eigh(self.source.matrix - target.matrix)
        values, axes = self.first
        if not len(target.taken) or not values.any():
            return values, axes
        # D has changed by t't - s's. As products of t + s with t - s, that stays solvable when the
        # domains are alike, where the two squares would cancel.
        s, t = self.source.taken, target.taken
        changes, start = np.vstack([t + s, (t - s) / 2]) @ axes, weight @ axes
        swap = np.roll(np.eye(len(changes)), len(t), axis=0)
        shifts = np.abs(values).max() * np.logspace(-11, 1, 52)
        inverses = 1 / (values - 1j * shifts[:, None])
        through = inverses[:, None, :] * changes
        mix = np.linalg.solve(swap + through @ changes.T, (through @ start)[..., None])
        solves = inverses * start - (mix.mT @ through)[:, 0]
        basis = np.linalg.qr(np.vstack([start, solves.real, solves.imag]).T)[0]
        reduced = changes @ basis
        ritz, vectors = np.linalg.eigh(basis.T * values @ basis + reduced.T @ swap @ reduced)
        return ritz, axes @ (basis @ vectors)


def covariance(centred: Array) -> Array:
    return centred.T @ centred / (len(centred) - 1)


def gap_spectrum(differences: list[Array]) -> tuple[Array, Array]:
    """Eigenvalues and vectors of Σ|D|."""
    parts = [np.linalg.eigh(difference) for difference in differences]
    if len(parts) > 1:
        parts = [np.linalg.eigh(sum(axes * np.abs(values) @ axes.T for values, axes in parts))]
    return np.abs(parts[0][0]), parts[0][1]


def _knee(differences: Array, covariances: Array) -> int:
    """The option past which a share of the difference costs a greater share of the covariance."""
    if differences[0] <= 1e-14:
        return 0
    return int(np.argmin(differences / differences[0] - covariances**2))


class _Covariance:
    """A domain's covariance, and what each component's scores have taken out of it."""

    def __init__(self, rows: Array) -> None:
        self.matrix = covariance(rows)
        self.taken = np.empty((0, rows.shape[1]))

    def deflated(self) -> Array:
        return self.matrix - self.taken.T @ self.taken

    def deflate(self, weight: Array) -> None:
        pulled = self.matrix @ weight - self.taken @ weight @ self.taken
        variance = weight @ pulled
        spent = not variance > 1e-14 * self.matrix.trace()
        self.taken = np.vstack(
            [self.taken, np.zeros_like(pulled) if spent else pulled / variance**0.5]
        )
