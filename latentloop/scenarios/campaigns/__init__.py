"""Many runs of a scenario: seeds, sweeps and controllers, on local cores or a cluster."""
