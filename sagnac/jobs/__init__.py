"""Long work: outputs that appear only when whole, and units that resume and spread over workers."""

from sagnac.jobs.outputs import Draft, building_file, building_folder, output_path, refuse_existing
from sagnac.jobs.units import run_units
from sagnac.jobs.workers import cluster

__all__ = ["Draft", "building_file", "building_folder", "cluster", "output_path", "refuse_existing", "run_units"]
