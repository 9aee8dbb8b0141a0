"""Splits and their audit, the engine that runs trials, scores and statistics, and the run folder."""
