"""The delay between the Sagnac and φ-OTDR streams, by normalised cross-correlation.

`streams` makes the two sensors comparable, an engine correlates them, and `lags` decides whether to believe it.
"""

from sagnac.bench.align.settings import AlignmentSettings
from sagnac.bench.align.table import align

__all__ = ["AlignmentSettings", "align"]
