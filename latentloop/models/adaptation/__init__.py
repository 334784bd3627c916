"""Carrying a model over to a new recipe, analyser or scale with few labels or none."""
