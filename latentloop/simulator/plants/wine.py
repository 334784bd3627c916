"""An in-line blend of four base wines, judged on its colour by a tasting panel.

Absorbances mix in proportion and the CIELAB colour follows from the spectrum, so the six colour
coordinates cannot be set one by one. The wines, the observer and the panel are illustrative.
"""

import math

import numpy as np
from numpy.random import Generator

from latentloop.bus.messages import Actuator, Constraint, Measurement, Unit
from latentloop.models.plain import Array
from latentloop.simulator.plant import Limit, Plant, batch_means
from latentloop.simulator.settings import PlantSettings
from latentloop.simulator.unused import warn_unused

_NANOMETRES = np.arange(400.0, 701.0, 10.0)


def _band(centre: float, width: float) -> Array:
    return np.exp(-0.5 * ((_NANOMETRES - centre) / width) ** 2)


# Absorbance in a 2 mm cell of red anthocyanins, violet co-pigments and brown polymers.
_PIGMENTS = np.array([_band(522, 42), _band(570, 45), np.exp((400 - _NANOMETRES) / 110)])
# Smooth stand-ins for the CIE colour-matching functions, under an equal-energy white.
_OBSERVER = np.array(
    [1.06 * _band(596, 33) + 0.37 * _band(447, 19), _band(557, 46), _band(450, 22)]
)
_OBSERVER /= _OBSERVER.sum(axis=1, keepdims=True)

# Each base wine's share of the standard blend, and its amount of each pigment.
_BASE_WINES = {
    "young": (0.35, [0.95, 0.20, 0.50]),
    "mature": (0.25, [0.40, 0.06, 0.95]),
    "press": (0.15, [1.40, 0.45, 1.10]),
    "light": (0.25, [0.30, 0.03, 0.30]),
}
_RECIPE = np.array([share for share, _ in _BASE_WINES.values()])
_AMOUNTS = np.array([amounts for _, amounts in _BASE_WINES.values()])
_LOT_SPREAD = 0.07
_LOT_PERSISTENCE = 0.7
_VESSEL_MIXING = 0.35
# For a size of 1, the change in the logarithm of each wine's pigments.
_UPSETS = {
    "oxidation": [[-0.15, -0.2, 0.12], [-0.05, -0.1, 0.06], [-0.05, -0.1, 0.04], [-0.1, -0.1, 0.1]],
    "pale_vintage": [[-0.15, -0.15, -0.1], [0, 0, 0], [0, 0, 0], [-0.15, -0.15, -0.1]],
}
_UPSET_EFFECTS = np.array(list(_UPSETS.values()), dtype=float).reshape(len(_UPSETS), -1)
_MEASUREMENTS = [Measurement(name=name, unit="°" if name == "H" else "CIELAB") for name in "abLCHS"]


def colour(pigments: Array) -> Array:
    """CIELAB a, b, lightness L, chroma C, hue H in degrees and saturation S of a wine."""
    tristimulus = _OBSERVER.dot(10.0 ** -pigments.dot(_PIGMENTS))
    knee = 6 / 29
    x, y, z = (
        math.cbrt(each) if each > knee**3 else each / (3 * knee**2) + 4 / 29
        for each in tristimulus.tolist()
    )
    a, b, lightness = 500 * (x - y), 200 * (y - z), 116 * y - 16
    chroma = math.hypot(a, b)
    hue = math.degrees(math.atan2(b, a))
    return np.array([a, b, lightness, chroma, hue, chroma / max(lightness, 1.0)])


class WineBlend(Plant):
    """The panel marks a wine down for being paler or browner than the house style."""

    limits = (Limit("panel_score", "panel_score", lab_sd=0.3, low=5.0),)
    noise_sd = np.array([0.6, 0.6, 0.6, 0.6, 0.8, 0.02])

    def __init__(self, settings: PlantSettings, random: Generator) -> None:
        self.description = Unit(
            title="Wine blend",
            time_unit="min",
            batch_samples=20,
            actuators=[
                Actuator(
                    name=name,
                    unit="fraction",
                    low=0.0,
                    high=0.7,
                    nominal=share,
                    max_move=0.1,
                    excitation=0.1,
                )
                for name, (share, _) in _BASE_WINES.items()
            ],
            measurements=_MEASUREMENTS,
            features=batch_means(_MEASUREMENTS),
            constraints=[Constraint(weights=dict.fromkeys(_BASE_WINES, 1.0), low=1.0, high=1.0)],
            upsets=list(_UPSETS),
        )
        self._random = random
        self._amounts, self._mixing = _AMOUNTS, _VESSEL_MIXING
        # Each wine's strength and the vessel's lag can be off.
        if (off := settings.uncertainty).delay:
            warn_unused("uncertainty.delay", "the plant has no dead time")
        if off.gain or off.lag:
            self._amounts = _AMOUNTS * (1 + off.gain * random.uniform(-1, 1, (len(_RECIPE), 1)))
            self._mixing = 1 - (1 - _VESSEL_MIXING) ** (1 / (1 + off.lag * random.uniform(-1, 1)))
        if settings.mismatch.lag != 1:
            self._mixing = 1 - (1 - self._mixing) ** (1 / settings.mismatch.lag)
        self._lot = _LOT_SPREAD * random.standard_normal(_AMOUNTS.shape)
        self._in_vessel = _RECIPE @ (self._amounts * np.exp(self._lot))
        self._house_style = colour(_RECIPE @ _AMOUNTS)
        self.outputs = colour(self._in_vessel)

    def start_batch(self) -> None:
        fresh = _LOT_SPREAD * self._random.standard_normal(_AMOUNTS.shape)
        self._lot = _LOT_PERSISTENCE * self._lot + np.sqrt(1 - _LOT_PERSISTENCE**2) * fresh

    def step(self, u: Array, loads: Array) -> Array:
        change = self._lot + loads.dot(_UPSET_EFFECTS).reshape(_AMOUNTS.shape)
        amounts = self._amounts * np.exp(np.minimum(np.maximum(change, -5), 5))
        arriving = u.dot(amounts) / max(sum(u.tolist()), 1e-9)
        self._in_vessel = self._in_vessel + self._mixing * (arriving - self._in_vessel)
        self.outputs = colour(self._in_vessel)
        return self.outputs

    def qualities(self, mean_outputs: Array) -> dict[str, float]:
        _, _, paler, _, browner, _ = mean_outputs - self._house_style
        faults = np.logaddexp(0, [paler / 1.5, browner / 2.0])
        return {"panel_score": float(8.0 - np.linalg.norm(faults))}
