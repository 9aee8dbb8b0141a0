import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest
import xarray as xr
from distributed import Client

import sagnac
from sagnac.jobs import run_units
from tests.bench.studies.tiny import long_tail_data, long_tail_settings
from tests.synthetic import QUICK, tones


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_local_cluster_listens_on_loopback_and_gives_the_results_of_one_process():
    options = {"routes": "stft-svm,cao-svm", "folds": 2, "settings": QUICK, "report": False}
    with sagnac.cluster(workers=2):
        assert os.getpid() not in run_units(lambda _: os.getpid(), range(4), "Asking")
        ours = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = {c.laddr.ip for process in ours for c in process.net_connections() if c.status == "LISTEN"}
        spread = sagnac.benchmark(tones(strength=0.3, seed=7), **options)
        with pytest.raises(sagnac.SagnacError, match="no such dataset"):
            run_units(sagnac.open_dataset, ["missing.zarr"], "Opening")
    assert listening == {"127.0.0.1"}
    assert spread.predictions.equals(sagnac.benchmark(tones(strength=0.3, seed=7), **options).predictions)


@pytest.fixture
def real_cluster(tmp_path):
    """A `dask scheduler` and two `dask worker` processes on loopback."""

    def start(*arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", tmp_path / "scheduler.json"]
        processes.append(subprocess.Popen(command, stderr=subprocess.DEVNULL, cwd=tmp_path))

    processes = []
    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--no-nanny", "--nthreads", "1")
        with Client(scheduler_file=tmp_path / "scheduler.json", timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def losing_a_worker(real_cluster, call, output):
    """`call(output)` on the cluster, with one worker killed as soon as a unit has finished."""
    address, workers = real_cluster

    def kill_midway():
        wait_for(lambda: any(output.parent.glob("*.partial/done/**/*.json")))
        workers[0].send_signal(signal.SIGKILL)
        return output.exists()

    with ThreadPoolExecutor(1) as pool, sagnac.cluster(scheduler=address):
        was_finished = pool.submit(kill_midway)
        result = call(output)
    assert not was_finished.result()
    return result


def test_a_cluster_that_loses_a_worker_simulates_the_dataset_of_one_process(real_cluster, tmp_path):
    simulate = partial(sagnac.simulate, "paper", segments=120)
    xr.testing.assert_identical(losing_a_worker(real_cluster, simulate, tmp_path / "spread.zarr"), simulate())


def test_a_cluster_that_loses_a_worker_gives_the_study_of_one_process(real_cluster, tmp_path):
    study = partial(sagnac.study, "long-tail", long_tail_data(), routes="stft-svm", settings=long_tail_settings())
    spread, alone = losing_a_worker(real_cluster, study, tmp_path / "run").results, study().results
    timed = ["latency_ms", "model_latency_ms"]
    assert spread.drop(columns=timed).equals(alone.drop(columns=timed))


def test_contradictory_or_impossible_workers_are_refused():
    for options in ({"workers": 0}, {"workers": 2, "scheduler": "tcp://127.0.0.1:1"}):
        with pytest.raises(sagnac.SagnacError, match="--workers"), sagnac.cluster(**options):
            pass
