"""The search for the best way to divide the φ-OTDR channels between the fusion network's two branches."""

from sagnac.bench.grouping.search import search_groupings

__all__ = ["search_groupings"]
