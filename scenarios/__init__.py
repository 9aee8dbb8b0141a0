"""Sources, sites and presets, and the labelled datasets that they give."""
