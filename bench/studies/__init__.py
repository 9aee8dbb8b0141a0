"""Studies of fading, long tails and transfer. Each plans its cells; `runner` trains, scores and reports them."""

from sagnac.bench.studies.runner import study

__all__ = ["study"]
