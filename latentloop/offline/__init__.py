"""Fitting, scoring and comparing models on users' tables."""
