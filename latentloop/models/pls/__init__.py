"""Partial least squares and principal components, with their health statistics."""
