"""The live dashboard, the HTML reports and their charts."""
