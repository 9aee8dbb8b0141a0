import logging
import os
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import settings

from sagnac.cli import main
from sagnac.jobs import process

os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
_cache = tempfile.TemporaryDirectory(prefix="sagnac-test-cache-")
os.environ["SAGNAC_CACHE"] = _cache.name
process.exempt_modules_from_collection()
# Shared by xdist's workers, the commands that they run, and the next run of the tests.
process.keep_compiled_code(Path(__file__).parents[1] / ".compiled_cache")

QUICK_FOLDERS = {"data", "evaluation", "figures", "physics", "signals"}

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would leave until last the files with few tests, the slowest
    if getattr(config.option, "numprocesses", None):  # the cores are taken, and idle threads would spin on them
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.setdefault(name, "1")


def pytest_collection_modifyitems(items):
    """The manual's examples first and the quick files last, so that no worker ends long after the other."""

    def turn(item):
        folders = item.nodeid.partition("::")[0].split("/")
        return item.path.name != "test_docs.py", not QUICK_FOLDERS.isdisjoint(folders)

    items.sort(key=turn)


@pytest.fixture(scope="session", autouse=True)
def full_figures():
    """To save time, reports get small PNGs and no PDFs. Inside `with full_figures():` they are whole."""
    from sagnac.figures import export

    cheap = {"DPI": 40, "VECTOR_FORMATS": ("svg",)}
    full = {name: getattr(export, name) for name in cheap}
    with patch.multiple(export, **cheap):
        yield partial(patch.multiple, export, **full)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings, which are not part of this repository."""
    if "SAGNAC_TEST_DATA" not in os.environ:
        pytest.skip("SAGNAC_TEST_DATA does not name a folder of real recordings")
    return Path(os.environ["SAGNAC_TEST_DATA"])


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process, and give its exit code, its output and its messages."""
    logger = logging.getLogger("sagnac")
    for name in ("handlers", "propagate"):  # a command points the logger at this test's captured stream
        monkeypatch.setattr(logger, name, getattr(logger, name))

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        code = stop.value.code
        if isinstance(code, str):
            return SimpleNamespace(code=1, out=out, err=err + code)
        return SimpleNamespace(code=code or 0, out=out, err=err)

    return run
