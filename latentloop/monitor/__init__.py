"""From a unit's stream to its identified model, health and verdicts."""
