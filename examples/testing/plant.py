"""A plant in Python: latentloop test tank.scenario.toml --plant plant:Tank"""

import math


class Tank:
    def __init__(self, settings, random):
        self.sample_time = settings.sample_time
        self.area = 8 * (1 + settings.uncertainty.lag * random.uniform(-1, 1))
        self.outputs = [1.0]

    def step(self, u):
        level = self.outputs[0]
        level += self.sample_time * (u[0] - 0.5 * math.sqrt(level)) / self.area
        self.outputs = [max(level, 0.0)]
        return self.outputs
