"""Fault detection on streams: what is normal, what departs from it, and what is to blame."""
