"""Where units run: in this process, or on a Dask cluster."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from typing import Any

from sagnac.errors import SagnacError

MAX_WORKERS = 1024

_client: ContextVar[Any] = ContextVar("client", default=None)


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
    from distributed import Client, LocalCluster

    if scheduler is None:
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
    """Yield each unit's name and result as it finishes."""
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
    shared = client.submit(bytes, cloudpickle.dumps(work), pure=False)
    packed = [cloudpickle.dumps(unit) for unit in units.values()]
    names = dict(zip(client.map(_run_packed, packed, work=shared, pure=False), units, strict=True))
    try:
        for future in distributed.as_completed(names, loop=client.loop):
            yield names[future], future.result()
    finally:
        client.cancel(list(names))


def _run_packed(unit: bytes, work: bytes) -> Any:
    import cloudpickle

    return cloudpickle.loads(work)(cloudpickle.loads(unit))
