"""The price of a move: the lowest at which the loop withstands the errors its model may have."""

import numpy as np

from latentloop.controller.laws.observer import Observer
from latentloop.controller.laws.plan import Plan
from latentloop.models.plain import Array

PRICES = np.geomspace(1e-3, 1e4, 29)

RISK = 0.5
"""The highest `Risk` allowed, which leaves room for errors of two standard deviations."""

SLACK = 0.15
"""The error to allow for in the size of each input's moves."""

LATENESS = 0.015
"""The error in timing to allow for, as a share of the plant's lag. It is at least half a sample."""

WARY = 4.0
"""How many times that error, and then the price, grow once the loop has proved unstable."""


def move_price(plan: Plan, observer: Observer, unstable: bool) -> float:
    wariness = WARY if unstable else 1.0
    risks = Risk(plan, observer, wariness)
    # No price lowers the risk at steady state, so a poor model is only kept from adding to it.
    allowed = max(RISK, 1.5 * risks(PRICES[0])[0])
    low, high = -1, len(PRICES) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if risks(PRICES[middle]).max() <= allowed else (middle, high)
    return wariness * float(PRICES[high])


class Risk:
    """The gain by frequency, in the root mean square, of the loop through the model's error.

    Below one that loop dies out. The error has two parts. The gains are off as their covariance
    says, up to a few times the frequency of the plant's lags. And each input acts a little
    early or late, and a little more or less than it is told.
    """

    def __init__(self, plan: Plan, observer: Observer, wariness: float = 1.0) -> None:
        response = observer.response
        self._plan = plan
        angles = np.geomspace(0.02 / response.settling, np.pi, 48)
        z = np.exp(1j * angles)
        self._from_moves, self._from_errors = observer.spectra(z)
        self._from_moves = self._from_moves @ plan.free
        self._from_errors *= response.y_scale
        self._inputs = plan.free / response.u_scale[:, None] / (1 - 1 / z)[:, None, None]
        self._covariances = np.einsum("ijik->ijk", response.gain_covariance)
        self._bands = 1 / (1 + (angles[:, None] * response.lags / 3) ** 2)
        plant = observer.output @ self._from_moves
        self._plant = plant / response.y_scale[:, None] @ np.linalg.pinv(self._inputs)
        lateness = wariness * max(0.5, LATENESS * np.median(response.lags))
        self._slips = np.minimum(angles * lateness, 2) ** 2 + SLACK**2

    def __call__(self, price: float) -> Array:
        law = self._plan.feedback(price)
        loop = np.eye(len(law)) + law @ self._from_moves
        # From a miss in each scaled output to the scaled inputs.
        answer = self._inputs @ np.linalg.solve(loop, law @ self._from_errors)
        by_miss = answer.mT[:, None]
        spread = np.vecdot(by_miss, by_miss @ self._covariances).real
        through_gains = _radius(spread * self._bands[:, :, None])
        through_inputs = _radius(np.abs(answer @ self._plant) ** 2) * self._slips
        return np.sqrt(through_gains + through_inputs)


def _radius(matrices: Array) -> Array:
    return np.abs(np.linalg.eigvals(matrices)).max(axis=1)
