"""Charts for the reports, one module for each topic."""
