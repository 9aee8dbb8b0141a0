"""The delay between the Sagnac and φ-OTDR streams, by normalised cross-correlation.

`streams` makes the two sensors comparable, an engine correlates them, and `lags` decides whether to believe it.
"""
