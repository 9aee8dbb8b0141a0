"""A GPU rounds float32 products to TF32, with 10 bits, unless the program asks otherwise."""

import os
import re
import subprocess
import sys

SIMULATE = """
import sagnac
from tests.bench.studies.tiny import INSTRUMENT
sagnac.simulate("paper", segments=12, settings=INSTRUMENT)
"""


def test_every_matrix_product_of_the_simulator_asks_for_full_precision(tmp_path, pytestconfig):
    dumping = os.environ | {"JAX_DUMP_IR_TO": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SIMULATE], cwd=pytestconfig.rootpath, env=dumping, check=True)
    products = [
        (program.name, line)
        for program in tmp_path.glob("*.mlir")
        for line in re.findall(r"stablehlo\.(?:dot_general|convolution).*", program.read_text())
    ]
    assert products
    assert {name for name, line in products if "HIGHEST" not in line} == set()
