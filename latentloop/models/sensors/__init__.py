"""Soft sensors: genetic variable selection, delay windows, intervals and bias correction."""
