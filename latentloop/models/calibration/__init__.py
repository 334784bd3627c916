"""Calibration methods: straight lines, baselines to compare PLS with, and projections."""
