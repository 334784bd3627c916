"""Domain-invariant PLS and PCA (Nikzad-Langerodi, Zellinger, Lughofer and Saminger-Platz)."""

from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from latentloop.models.adaptation.averaging import AveragedPath
from latentloop.models.adaptation.domains import Domains, centred_on
from latentloop.models.adaptation.interferents import find_interferents
from latentloop.models.adaptation.penalty import DomainAlignment, Penalty, penalties_of
from latentloop.models.plain import Array
from latentloop.models.pls.fitting import check_components, plane_statistics
from latentloop.models.pls.kernel import Components, largest_signs, pls_components
from latentloop.models.pls.latent import LatentModel, Model
from latentloop.models.pls.model import PLSModel
from latentloop.models.pls.pca import principal_axes
from latentloop.models.pls.scaling import standardise
from latentloop.models.pls.validation import cross_validate
from latentloop.models.threads import one_thread_if_small

# The source's components were chosen by their held-out error, which flatters that error.
DENOISING_MAY_COST = 1.25


@dataclass
class Adaptation(Generic[Model]):
    """One set of latent directions, as a model for the source and one for each target.

    `penalties` holds each component's λ, and `interferents` counts the directions left out.
    """

    source: Model
    targets: list[Model]
    penalties: list[float]
    interferents: int = 0


def fit_dipls(
    X: Array,
    Y: Array,
    X_target: Array,
    n_components: int,
    *,
    y_target: Array | None = None,
    penalty: Penalty = "auto",
    scale: bool = True,
) -> PLSModel:
    """A model for the target domain. `y_target` has NaN in each row that has no label.

    With no labels the target's mean prediction is the source's, whatever really happened.
    """
    labels = None if y_target is None else [y_target]
    return adapt_pls(X, Y, [X_target], n_components, labels, penalty, scale).targets[0]


@one_thread_if_small
def adapt_pls(
    X: Array,
    Y: Array,
    targets: list[Array],
    n_components: int,
    labels: list[Array] | None = None,
    penalty: Penalty = "auto",
    scale: bool = True,
    denoise: bool = False,
) -> Adaptation[PLSModel]:
    """di-PLS for any number of target domains, with `labels` as `y_target` for each.

    With `denoise` the weights keep out of the noise floor, unless the source loses much by it.
    The model then has one component more, since it can no longer fit noise with it.
    """
    check_components(n_components, *X.shape)
    penalties = penalties_of(penalty, n_components)
    domains = Domains(X, targets, n_components, scale)
    V, y_mean, y_scale = standardise(Y.reshape(len(Y), -1), scale)
    if denoise and _can_validate(X, 2 * n_components) and (clean := domains.without_noise()):
        count = min(n_components + 1, clean.source.shape[1], len(X) // 4)
        plain = _press(domains.source, V, n_components)[-1]
        if _press(clean.source, V, count)[-1] <= DENOISING_MAY_COST * plain:
            domains, n_components = clean, count
    grades = _checked_labels(labels, targets, len(y_mean))
    graded = [_graded(rows, y / y_scale) for rows, y in zip(domains.targets, grades, strict=True)]

    blind = np.empty((domains.source.shape[1], 0))
    if penalties is None:
        blind = np.hstack(
            [
                find_interferents(domains, i, V, n_components, y / y_scale)
                for i, y in enumerate(grades)
            ]
        )
        blind = principal_axes(blind.T, blind.shape[1]) if blind.size else blind

    def seen(rows: Array) -> Array:
        return rows - rows @ blind @ blind.T if blind.size else rows

    labelled = np.vstack([domains.source, *(rows for rows, _ in graded)])
    responses = np.vstack([V, *(y for _, y in graded)])
    visible = seen(labelled)
    parts, used = _aligned(
        visible,
        responses,
        seen(domains.source),
        [*map(seen, domains.targets)],
        n_components,
        penalties,
    )
    weights = domains.expand(parts.weights)
    signs = largest_signs(weights)
    source = PLSModel(
        **_plane(domains, labelled, parts, signs),
        weights=weights * signs,
        y_mean=y_mean,
        y_scale=y_scale,
        y_loadings=parts.y_loadings * signs,
    )
    errors = source.y_scale**2 * np.var(responses - parts.scores @ parts.y_loadings.T, axis=0)
    models = [
        _levelled(centred_on(source, rows), rows, y, Y, errors)
        for rows, y in zip(domains.rows, grades, strict=True)
    ]
    return Adaptation(source, models, used[: source.n_components], blind.shape[1])


@one_thread_if_small
def adapt_pca(
    X: Array, targets: list[Array], n_components: int, penalty: Penalty = "auto", scale: bool = True
) -> Adaptation[LatentModel]:
    """Principal components of `X`, each turned away from where the targets vary differently."""
    check_components(n_components, *X.shape)
    domains = Domains(X, targets, n_components, scale)
    alignment = DomainAlignment(
        domains.source, domains.targets, penalties_of(penalty, n_components)
    )
    # PLS on the leading scores is PCA; the spare ones make up for what the penalty turns away.
    scores = domains.source @ principal_axes(domains.source, min(3 * n_components, len(X) - 1))
    if not scores.size:
        raise ValueError("Every column of the source is constant, so it has no components.")
    parts = pls_components(domains.source, scores, n_components, alignment)
    signs = largest_signs(domains.expand(parts.weights))
    source = LatentModel(**_plane(domains, domains.source, parts, signs))
    models = [centred_on(source, rows) for rows in domains.rows]
    return Adaptation(source, models, alignment.used[: source.n_components])


def _aligned(
    X: Array,
    Y: Array,
    source: Array,
    targets: list[Array],
    count: int,
    penalties: list[float] | None,
) -> tuple[Components, list[float]]:
    """The components of the labelled rows, and the λ of each."""
    if penalties is not None:
        alignment = DomainAlignment(source, targets, penalties)
        return pls_components(X, Y, count, alignment), alignment.used
    path = AveragedPath(X, Y, source, targets, count)
    parts = pls_components(X, Y, count, path)
    if path.coefficients is not None:
        parts.y_loadings = (X @ path.coefficients).T @ parts.scores / parts.score_squares
    return parts, [path.penalty] * count


def _can_validate(X: Array, n_components: int) -> bool:
    return bool(len(X) // 10 * 10 >= 2 * n_components and n_components <= X.shape[1])


def _press(X: Array, Y: Array, n_components: int) -> Array:
    rows = len(X) // 10 * 10  # Folds of one size advance together, which is quickest.
    return cross_validate(X[:rows], Y[:rows], n_components, 10, scale=False).press


def _plane(domains: Domains, rows: Array, parts: Components, signs: Array) -> dict[str, Any]:
    """The source's `LatentModel` fields. Loadings come from `rows`, interferents and all."""
    scores = parts.scores * signs
    loadings = domains.expand(rows.T @ scores / parts.score_squares)
    rotations = domains.expand(parts.rotations) * signs
    scaled = np.vstack([domains.scaled, domains.expand(rows[len(domains.scaled) :].T).T])
    return {
        "x_mean": domains.mean,
        "x_scale": domains.scales,
        "loadings": loadings,
        "rotations": rotations,
        **plane_statistics(scaled, rotations, loadings, parts.score_squares, scores.T),
    }


def _checked_labels(labels: list[Array] | None, targets: list[Array], width: int) -> list[Array]:
    if labels is None:
        return [np.full((len(rows), width), np.nan) for rows in targets]
    if len(labels) != len(targets):
        raise ValueError(f"There are {len(targets)} target domains, but labels for {len(labels)}.")
    for rows, y in zip(targets, labels, strict=True):
        if len(y) != len(rows) or y.size != len(rows) * width:
            raise ValueError(
                f"y_target has shape {y.shape}, but needs {width} value(s) for each of the "
                f"{len(rows)} target rows, with NaN where there is no label."
            )
    return [y.reshape(len(y), width) for y in labels]


def _graded(rows: Array, grades: Array) -> tuple[Array, Array]:
    """The fully labelled rows about their own means, so that they tell slopes and not the level."""
    known = ~np.isnan(grades).any(axis=1)
    if known.sum() < 2:
        return rows[:0], grades[:0]
    return rows[known] - rows[known].mean(axis=0), grades[known] - grades[known].mean(axis=0)


def _levelled(model: PLSModel, rows: Array, grades: Array, Y: Array, errors: Array) -> PLSModel:
    """Move the mean prediction to the grades, as far as they outweigh their own noise."""
    known = ~np.isnan(grades)
    if not known.any():
        return model
    misses = np.where(known, grades - model.predict(rows), 0)
    counts = np.maximum(known.sum(axis=0), 1)
    offset = misses.sum(axis=0) / counts
    # The fit's own error counts as one more grade, for when there are too few to show a spread.
    noise = ((known * (misses - offset) ** 2).sum(axis=0) + errors) / counts**2
    # The two means differ by sampling at least, and by as much more as the grades show.
    sampling = Y.reshape(len(Y), -1).var(axis=0) * (1 / len(Y) + 1 / len(rows))
    change = np.maximum(sampling, offset**2 - noise) + np.finfo(float).tiny
    return replace(model, y_mean=model.y_mean + offset * change / (change + noise))
