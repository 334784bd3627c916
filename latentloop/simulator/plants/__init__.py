"""The simulated plants."""
