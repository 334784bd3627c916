"""A user's own controller or plant: a Python object, a python-control system or a process."""
