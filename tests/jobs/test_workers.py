import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import dask
import psutil
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import sagnac
from sagnac.jobs import building_folder, run_units, workers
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
    address, processes = real_cluster

    def kill_midway():
        wait_for(lambda: any(output.parent.glob("*.partial/done/**/*.json")))
        processes[0].send_signal(signal.SIGKILL)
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
    timed = ["latency_ms", "model_latency_ms", "train_s"]
    assert spread.drop(columns=timed).equals(alone.drop(columns=timed))


def test_contradictory_or_impossible_workers_are_refused():
    for options in ({"workers": 0}, {"workers": 2, "scheduler": "tcp://127.0.0.1:1"}):
        with pytest.raises(sagnac.SagnacError, match="--workers"), sagnac.cluster(**options):
            pass


def fail_while_another_unit_runs(folder, seconds):
    """The other unit writes `late` after `seconds`. Gives its process."""

    def work(unit):
        if unit == "slow":
            (folder / "started").write_text(str(os.getpid()))
            time.sleep(seconds)
            return (folder / "late").touch()
        while not (folder / "started").exists():
            time.sleep(0.01)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        run_units(work, ["slow", "failing"], "Working")
    return int((folder / "started").read_text())


def test_a_failure_ends_the_units_on_local_workers_and_the_environment_is_left_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE_S", 0.2)
    before = dict(os.environ)
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), sagnac.cluster(workers=2):
        assert os.environ == before
        assert not psutil.pid_exists(fail_while_another_unit_runs(tmp_path, 600))
        assert run_units(abs, [-1, -2], "Working") == [1, 2]
        with pytest.raises(sagnac.SagnacError, match=r"killed each worker.*memory"):
            run_units(os._exit, [137], "Working")
    assert os.environ == before


@pytest.fixture
def threads_cluster(monkeypatch):
    """A scheduler on loopback whose workers are threads of this process."""
    monkeypatch.setattr(workers, "PATIENCE_S", 0.2)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, processes=False, protocol="tcp", **local) as cluster,
        sagnac.cluster(scheduler=cluster.scheduler_address),
    ):
        yield cluster


def test_a_failure_waits_for_the_units_on_a_schedulers_workers(threads_cluster, tmp_path):
    fail_while_another_unit_runs(tmp_path, 1)
    assert (tmp_path / "late").exists()


def test_a_worker_takes_gpu_memory_only_as_it_needs_it(threads_cluster, monkeypatch):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    monkeypatch.delenv(name, raising=False)
    assert run_units(os.getenv, [name], "Asking") == ["false"]


def test_a_scheduler_without_workers_is_reported_and_waited_for(threads_cluster, caplog):
    threads_cluster.scale(0)
    wait_for(lambda: not threads_cluster.scheduler.workers)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: (wait_for(lambda: "no workers" in caplog.text), threads_cluster.scale(1)))
        assert run_units(abs, [-1], "Working") == [1]


def test_a_worker_with_another_version_or_without_the_output_is_refused(threads_cluster, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(sagnac.SagnacError, match="cannot see this folder"):
        patch.setattr(Path, "mkdir", lambda *_, **__: None)
        run_units(abs, [-1], "Working", tmp_path / "done")
    versions = ["0.1.0", "0.1.0", "0.2.0"]
    monkeypatch.setattr(workers, "_version", versions.pop)
    with pytest.raises(sagnac.SagnacError, match=r"a worker has sagnac 0\.1\.0 and this command has 0\.2\.0"):
        run_units(abs, [-1], "Working")


KILLED_COMMAND = """
import sys, time, sagnac
from pathlib import Path
from sagnac.jobs import building_folder, run_units

def work(folder):
    (folder / "started").touch()
    time.sleep(1.5)
    (folder / "stale").touch()

with sagnac.cluster(scheduler=sys.argv[1]), building_folder(Path(sys.argv[2]), {}, False, lambda _: None) as draft:
    run_units(work, [draft.path], "Working", draft.done)
"""


def test_a_unit_of_a_killed_command_never_writes_into_the_next_ones_output(threads_cluster, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", KILLED_COMMAND, threads_cluster.scheduler_address, tmp_path / "out"]
    ) as command:
        wait_for((tmp_path / "out.partial/output/started").exists)
        command.kill()
    with building_folder(tmp_path / "out", {"other": 1}, False, lambda _: None):
        time.sleep(2)
    assert not list((tmp_path / "out").iterdir())
