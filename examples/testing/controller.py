"""A controller in Python: latentloop test heater --controller controller:PI"""

import numpy as np


class PI:
    def __init__(self, context, gain=0.9, integral_time=20.0):
        self.context = context
        self.gain = gain
        self.reset = context.sample_time / integral_time
        self.integral = context.u0

    def step(self, y, setpoint):
        wanted = self.integral + self.gain * (setpoint - y)
        u = np.clip(wanted, self.context.u_min, self.context.u_max)
        # The integral follows the input that is really applied, so it cannot wind up.
        self.integral = self.integral + self.reset * (u - self.integral)
        return u
