"""Each limit's room as a function of the inputs: the class model's word, corrected by the lab's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import hypot
from typing import Self

import numpy as np

from latentloop.controller.actuators import Actuators
from latentloop.controller.published import PublishedModels
from latentloop.models.classes.bias import LabBias, fit_bias
from latentloop.models.plain import Array

# Prior standard deviations, as shares of what one excitation does: of the gain once it is
# confirmed (until then it is 1, so the sign is open), and of the curvature.
CONFIRMED, CURVATURE = 0.2, 0.1
# A gain is tested once it is this many standard errors from nothing.
TESTED_AT = 3.0
_GAINS = 5  # where the errors of the gains begin among the filter's states


@dataclass
class MadeBatch:
    """`x` is its features, and `effect` and `moved` are as in `Span`, if the dynamics are known.

    By limit, `values` has the lab's number and `passed` its grade.
    """

    batch: int
    first_step: int
    last_step: int
    recipe: str
    x: Array
    effect: Array | None = None
    moved: Array | None = None
    values: dict[str, float] = field(default_factory=dict)
    passed: dict[str, bool] = field(default_factory=dict)


@dataclass
class LimitRoom:
    """Room is how far a batch is inside the limit, in the lab's units. Moves are in excitations."""

    name: str
    weights: Array  # of the features
    centre: Array
    usual: float  # the room of the batch `centre`
    pull: Array  # of the measurements
    modelled_gain: Array
    gain_covariance: Array  # from the dynamics alone
    reach: float  # what one excitation does
    doubt: Array  # turns the filter's weights into errors of the gain
    bias: LabBias

    @classmethod
    def fit(
        cls,
        limit: int,
        models: PublishedModels,
        actuators: Actuators,
        made: Sequence[MadeBatch],
        doubt: float,
    ) -> Self:
        """`doubt` is the gain's prior standard deviation, over its size."""
        model, dynamics, name = models.classes[limit], models.dynamics, models.limits[limit]
        assert dynamics is not None
        scale, excitation = abs(model.unit), actuators.excitation
        weights = scale * model.coefficients * model.informative
        pull, free = weights @ models.feature_map, actuators.free_directions
        settable = pull * models.settable
        gain, covariance = settable @ dynamics.gain * excitation, np.zeros((len(excitation),) * 2)
        if dynamics.gain_covariance is not None:
            errors = dynamics.gain_covariance.reshape(2 * dynamics.gain.shape)
            covariance = np.einsum("i,iakb,k->ab", settable, errors, settable)
        edge = model.threshold if model.limit is None else model.response_of(model.limit)
        reach = max(float(np.linalg.norm(gain @ free)), scale)
        noise, usual = scale * model.response_sd, -scale * edge
        room = cls(
            name, weights, model.pls.x_mean, usual, pull, gain,
            covariance * np.outer(excitation, excitation), reach,
            doubt * max(reach, doubt * abs(usual)) * free, fit_bias(np.zeros(0), noise),
        )  # fmt: skip
        made = [each for each in made if name in each.passed and each.effect is not None]
        made = [each for each in made if model.limit is None or name in each.values]
        own = np.reshape([each.effect for each in made], (-1, len(pull))) @ pull
        said = (np.reshape([each.x for each in made], (-1, len(weights))) - room.centre) @ weights
        if model.limit is None:
            # A grade says only that the response was at least, or at most, that of its class.
            passed = np.array([each.passed[name] for each in made], dtype=bool)
            good, bad = (scale * each.quantile(0.5) for each in (model.good, model.defective))
            found = np.where(passed, np.maximum(said, good), np.minimum(said, bad))
            found = np.where(passed == (said + usual >= 0), said, found)
        else:
            found = scale * model.response_of(np.array([each.values[name] for each in made]))
        moved = np.reshape([each.moved for each in made], (-1, len(excitation))) / excitation
        numbers = np.array([each.batch for each in made])
        room.bias = fit_bias(
            found - said, noise, numbers, room.terms(said - own, own, moved)[:, 1:]
        )
        return room

    def terms(self, free: Array, own: Array, moved: Array) -> Array:
        """What the lab's bias is regressed on. `free` and `own` are the two parts of the room."""
        terms, reach = np.empty((*own.shape, _GAINS + self.doubt.shape[1])), self.reach
        # In excitations, so a gain that results beyond a bend have flattened keeps its curvature.
        own = own * (reach / (hypot(*self.modelled_gain.tolist()) or reach))
        bent, square = CURVATURE / reach * free, CURVATURE / reach * own * own
        terms[..., 0], terms[..., 1], terms[..., 2] = 1, bent * free, bent * own
        terms[..., 3], terms[..., 4] = square, square * square / reach
        terms[..., _GAINS:] = moved @ self.doubt
        return terms

    def forecast(self, free: Array, own: Array, moved: Array) -> tuple[Array, Array]:
        """The room that the lab will find, and its variance."""
        terms, bias = self.terms(free, own, moved), self.bias
        variance = bias.noise_sd**2 + np.vecdot(terms @ bias.covariance, terms)
        return self.usual + free + own + terms @ bias.mean, variance

    @cached_property
    def gain(self) -> Array:
        return self.modelled_gain + self.doubt @ self.bias.mean[_GAINS:]

    @property
    def gain_errors(self) -> Array:
        return self.doubt @ self.bias.covariance[_GAINS:, _GAINS:] @ self.doubt.T

    @property
    def exposure(self) -> Array:
        """The expected outer product of the gain, in shares of the usual room."""
        square = np.outer(self.gain, self.gain) + self.gain_errors + self.gain_covariance
        return square / max(self.usual, self.bias.noise_sd) ** 2

    @property
    def contradicted(self) -> bool:
        """Whether the lab has shown the modelled gain to be wrong by half, or more."""
        error = self.gain - self.modelled_gain
        sure = error @ error > TESTED_AT * np.sqrt(error @ self.gain_errors @ error)
        return bool(sure and np.linalg.norm(error) > np.linalg.norm(self.modelled_gain) / 2)

    def tested(self, free: Array) -> bool:
        """Whether the lab has shown, along the `free` directions, which way gives more room."""
        gain = free @ (self.gain @ free)
        return bool(gain @ gain > TESTED_AT * np.sqrt(gain @ self.gain_errors @ gain))
