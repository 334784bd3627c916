"""PLS class models (PLS-CM): verdicts, their inversion, and repairs."""
