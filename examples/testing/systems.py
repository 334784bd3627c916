"""A controller and a plant as python-control systems.

latentloop test tank.scenario.toml --controller systems:pi --plant systems:tank
"""

import control
import numpy as np

# From the error to the change of input.
pi = control.tf([0.6, 0.02], [1, 0])


def fill(time, state, change, parameters):
    level = np.maximum(1 + state, 0)
    return (0.5 + change - 0.5 * np.sqrt(level)) / 8


# From the change of inflow to the level.
tank = control.nlsys(fill, lambda time, state, *_: 1 + state, states=1, inputs=1, outputs=1)
