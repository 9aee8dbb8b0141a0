"""Long work: outputs that appear only when whole, and units that resume and spread over workers."""

from sagnac.jobs.outputs import (
    Abandoned,
    Draft,
    building_file,
    building_folder,
    output_path,
    partial_path,
    refuse_existing,
    refuse_inputs,
    remove_output,
)
from sagnac.jobs.units import run_units, stream_units
from sagnac.jobs.workers import cluster, is_on_cluster, source_digest

__all__ = [
    "Abandoned", "Draft", "building_file", "building_folder", "cluster", "is_on_cluster", "output_path",
    "partial_path", "refuse_existing", "refuse_inputs", "remove_output", "run_units", "source_digest", "stream_units",
]  # fmt: skip
