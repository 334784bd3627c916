"""One module for each command. They import the maths only when they run."""
