"""Input signals for identification, and the experiment that adapts them to the plant."""
