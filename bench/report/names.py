"""Names that a study writes in its tables and its report reads. A study can be planned without loading Matplotlib."""

BRANCHES = ["branch_a", "branch_b"]
CONTROL = "balanced-control"
SIMULATION, BOTH, TARGET = "simulation", "simulation + target", "target"
SAME_DAYS, OTHER_DAYS = "same days", "other days"
