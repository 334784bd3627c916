"""Runs monitors and controllers as processes of their own, for a fleet or a real plant."""
