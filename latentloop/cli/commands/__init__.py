"""The commands, which `latentloop.cli` lists. They import the maths only when they run."""
