"""Where units run: in this process, or on a Dask cluster."""

import logging
import os
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import xxhash

import sagnac
from sagnac.errors import SagnacError
from sagnac.jobs.process import share_gpu

MAX_WORKERS = 1024
PATIENCE_S = 3.0
"""How long to wait in silence for a first worker, or for the units that are running when another fails."""

log = logging.getLogger("sagnac")

_client: ContextVar[Any] = ContextVar("client", default=None)

# In a worker: how many units of each job are running, and the jobs of which no more may start.
_running: Counter[str] = Counter()
_stopped: set[str] = set()
_jobs_lock = threading.Lock()


@contextmanager
def cluster(workers: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Run the calls inside this block on `workers` local processes, or on the Dask `scheduler` at an address.

    A scheduler's workers must see the same files under the same paths. With neither, work stays in this process.
    """
    if workers is not None and scheduler is not None:
        raise SagnacError("--workers and --scheduler exclude each other; give one")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise SagnacError(f"--workers is {workers}; it must be between 1 and {MAX_WORKERS}")
    with ExitStack() as stack:
        if scheduler is not None or (workers or 1) > 1:
            stack.callback(_client.reset, _client.set(_connect(stack, workers, scheduler)))
        yield


def is_on_cluster() -> bool:
    return _client.get() is not None


def _connect(stack: ExitStack, workers: int | None, scheduler: str | None) -> Any:
    before = dict(os.environ)
    try:
        return _start_client(stack, workers, scheduler)
    finally:
        # Dask sets its workers' variables in this process, where they would hold our own libraries to one thread.
        # It does so again whenever it restarts a worker.
        changed = {name: before.get(name) for name, value in os.environ.items() if value != before.get(name)}
        _set_environment(changed)
        stack.callback(_set_environment, changed)


def _set_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value


def _start_client(stack: ExitStack, workers: int | None, scheduler: str | None) -> Any:
    import dask
    from distributed import Client, LocalCluster

    if scheduler is None:
        # Dask has its workers hand freed memory back at once, and they then page in every array afresh.
        with dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}):
            local = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
                worker_dashboard_address="127.0.0.1:0",
                silence_logs=logging.ERROR,
            )
        return stack.enter_context(Client(stack.enter_context(local), set_as_default=False))
    try:
        return stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
    except (OSError, ValueError):
        raise SagnacError(
            f"--scheduler {scheduler}: no Dask scheduler answers there; start `dask scheduler` and give its address"
        ) from None


def map_unordered(
    work: Callable[[Any], Any], units: Mapping[str, Any], threads: int
) -> Generator[tuple[str, Any], None, None]:
    """Yield each unit's name and result as it finishes. Once this ends, by a failure too, no unit is running."""
    if (client := _client.get()) is not None:
        yield from _map_on_cluster(client, work, units)
    elif threads == 1:
        for name, unit in units.items():
            yield name, work(unit)
    else:
        pool = ThreadPoolExecutor(threads)
        try:
            names = {pool.submit(copy_context().run, work, unit): name for name, unit in units.items()}
            finished: SimpleQueue[Future] = SimpleQueue()  # in order, so a failure loses no result that came before it
            for future in names:
                future.add_done_callback(finished.put)
            while names:
                future = finished.get()
                yield names.pop(future), future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def _map_on_cluster(client: Any, work: Callable[[Any], Any], units: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    import cloudpickle
    import distributed

    # Sent once, and as bytes, so that Dask neither copies it into every task nor looks inside it.
    shared, job = client.submit(bytes, cloudpickle.dumps(work), pure=False), uuid.uuid4().hex
    packed = [cloudpickle.dumps(unit) for unit in units.values()]
    futures = client.map(_run_packed, packed, work=shared, job=job, version=_version(), pure=False)
    names, finished = dict(zip(futures, units, strict=True)), SimpleQueue[Any]()
    try:
        for future in futures:
            future.add_done_callback(finished.put)
        while names:
            future = _next_finished(client, finished)
            yield names[future], future.result()
            del names[future]
    except distributed.KilledWorker:
        raise SagnacError(
            "a unit killed each worker that ran it, most likely by running out of memory; use fewer workers on each "
            "machine or give them more memory, and repeat the command to resume"
        ) from None
    except CancelledError:
        raise SagnacError("the Dask scheduler was lost, or cancelled the work; repeat the command to resume") from None
    finally:
        if names and client.status == "running":
            with suppress(OSError):  # the scheduler may be gone, and its workers with it
                _stop(client, job, futures)


def _next_finished(client: Any, finished: SimpleQueue) -> Any:
    is_told = False
    while True:
        with suppress(Empty):
            return finished.get(timeout=PATIENCE_S)
        with suppress(OSError):
            if not is_told and client.cluster is None and client.status == "running" and not client.nthreads():
                address, is_told = client.scheduler.address, True
                log.warning("The scheduler has no workers. Waiting for one: start it with `dask worker %s`.", address)


def _stop(client: Any, job: str, futures: list[Any]) -> None:
    """Dask cannot cancel a unit that is running. Wait for those, or end them if the workers are our own."""
    client.cancel(futures)
    deadline = time.monotonic() + PATIENCE_S
    while busy := [worker for worker, count in client.run(_stop_job, job, on_error="ignore").items() if count]:
        if time.monotonic() > deadline:
            if client.cluster is not None:
                client.restart_workers(busy)
                return
            log.warning("Stopping: waiting for the units that %d workers are still running.", len(busy))
            deadline = float("inf")
        time.sleep(0.1)


def _stop_job(job: str) -> int:
    with _jobs_lock:
        _stopped.add(job)
        return _running[job]


def source_digest(*folders: str) -> str:
    """Changes with any source file under `folders`, but not with where it lies there."""
    digests = {
        xxhash.xxh3_64_digest(Path(parent, name).read_bytes())
        for folder in folders
        for parent, _, names in os.walk(folder, followlinks=True)
        for name in names
        if name.endswith(".py") and name[:-3].isidentifier()
    }
    return xxhash.xxh3_64_hexdigest(b"".join(sorted(digests)))


@cache
def _version() -> str:
    """Two checkouts with one version number may still compute different results."""
    return f"{sagnac.__version__} (source {source_digest(*sagnac.__path__)})"


def _run_packed(unit: bytes, work: bytes, job: str, version: str) -> Any:
    import cloudpickle

    if version != _version():
        raise SagnacError(
            f"a worker has sagnac {_version()} and this command has {version}; install the same on all and restart them"
        )
    share_gpu()
    with _jobs_lock:
        if job in _stopped:
            return None
        _running[job] += 1
    try:
        return cloudpickle.loads(work)(cloudpickle.loads(unit))
    finally:
        with _jobs_lock:
            _running[job] -= 1
