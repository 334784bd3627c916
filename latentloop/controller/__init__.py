"""From verdicts to setpoints to moves."""
