"""A model as a coloured printout, SVG, DOT and an HTML page."""
