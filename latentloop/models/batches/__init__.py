"""Batch trajectories: alignment, N-way models, limits in time, forecasts and corrections."""
