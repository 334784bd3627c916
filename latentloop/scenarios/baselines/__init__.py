"""A run recorded in a small file, and what differs in a later run."""
