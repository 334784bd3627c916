"""Scenario files, and the runner that wires simulator, monitor and controller together."""
