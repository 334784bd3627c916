"""Speed and quality figures beside the peers. Run `python -m benchmarks --help`."""
