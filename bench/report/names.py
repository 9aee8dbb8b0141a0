"""Names that a study writes in its tables and its report reads. A study can be planned without loading Matplotlib."""

BRANCHES = ["branch_a", "branch_b"]
CONTROL = "balanced-control"
FADING_REMEDIES = ("bridged", "diversity", "frequencies")
"""For fading, other than the loop."""
SIMULATION, BOTH, TARGET = "simulation", "simulation + target", "target"
OVERLAID = "threats over target"
SAME_DAYS, OTHER_DAYS = "same days", "other days"
