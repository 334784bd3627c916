"""Closed loops on a sampled plant, and the control test that the benchmark scores."""

import numpy as np

from latentloop.models.dynamics.model import DynamicModel
from latentloop.simulator.plants.matrices import COLUMN, WOOD_BERRY

column = DynamicModel.from_elements(COLUMN)
wood_berry = DynamicModel.from_elements(WOOD_BERRY)


class Plant:
    """A model stepped a sample at a time, from rest at its operating point."""

    def __init__(self, model):
        self.model = model
        self.A, self.B, self.C = model.state_space
        self.x = np.zeros(len(self.A))

    @property
    def y(self):
        return self.model.y0 + self.C @ self.x

    def step(self, u):
        self.x = self.A @ self.x + self.B @ (u - self.model.u0)

    def run(self, law, setpoint, n, load=0.0, noise=0.0, seed=0):
        """The true outputs and the inputs over `n` samples. `load` adds to the inputs."""
        errors = noise * np.random.default_rng(seed).standard_normal((n, len(self.C)))
        Y, U = [], []
        for error in errors:
            Y.append(self.y)
            U.append(law.step(Y[-1] + error, setpoint))
            self.step(U[-1] + load)
        return np.array(Y), np.array(U)


def step_test(model, new_law, n=600, size=1.0):
    """A setpoint step on each output, each from rest: the errors and the inputs of every run."""
    setpoints = np.eye(len(model.y0)) * size
    runs = [Plant(model).run(new_law(), setpoint, n) for setpoint in setpoints]
    Y, U = (np.array(part) for part in zip(*runs, strict=True))
    return Y - setpoints[:, None], U
