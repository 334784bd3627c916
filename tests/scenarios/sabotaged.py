"""A sound PI controller for the heater, and the ways in which an edit can spoil one."""

import os
import signal
import sys
from collections import deque

import numpy as np


class Sound:
    gain, delay, winds_up = 0.9, 0, False

    def __init__(self, context):
        self.low, self.high = context.u_min, context.u_max
        self.integral = context.u0
        self.queue = deque([context.u0] * self.delay)

    def step(self, y, setpoint):
        wanted = self.integral + self.gain * (setpoint - y)
        u = np.clip(wanted, self.low, self.high)
        self.integral = self.integral + ((wanted if self.winds_up else u) - self.integral) / 20
        self.queue.append(u)
        return self.queue.popleft()


class Idle(Sound):
    gain = 0


class Flipped(Sound):
    gain = -0.9


class Tripled(Sound):
    gain = 2.7


class Delayed(Sound):
    delay = 3


class WindsUp(Sound):
    winds_up = True


class Sharper(Sound):
    gain = 0.97


class Raises(Sound):
    def step(self, y, setpoint):
        return 1 / 0


class NotANumber(Sound):
    def step(self, y, setpoint):
        return y * np.nan


class WrongShape(Sound):
    def step(self, y, setpoint):
        return [1, 2]


class ReturnsNothing(Sound):
    def step(self, y, setpoint):
        pass


class Exits(Sound):
    def step(self, y, setpoint):
        sys.exit(0)


class Crashes(Sound):
    def step(self, y, setpoint):
        os._exit(1)


class Interrupted(Sound):
    def step(self, y, setpoint):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:  # as a compiled module does while it is imported
            raise ImportError("initialization failed") from None
        return super().step(y, setpoint)


class Stuck(Sound):
    def step(self, y, setpoint):
        while True:
            signal.raise_signal(signal.SIGINT)
