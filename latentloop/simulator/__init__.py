"""Simulated plants, their upsets, sensors, batches and lab."""
