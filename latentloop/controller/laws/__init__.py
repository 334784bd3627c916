"""Control laws. Each has `step(y, setpoint) -> u`, in engineering units."""
