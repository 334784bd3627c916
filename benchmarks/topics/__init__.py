"""One module for each topic; its docstring is the method."""
