import ast
import gc
import inspect
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sagnac.data.importers.reading.formats import _load_npy, _load_npz


def test_sound_numpy_files_are_not_called_damaged_when_threads_switch_inside_the_parser(tmp_path):
    x, thresholds = np.arange(12.0).reshape(3, 4), gc.get_threshold()
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", x=x)
    loads = [(_load_npy, "x.npy"), (_load_npz, "x.npz")] * 4

    def switch(*_):
        if inspect.currentframe().f_back.f_code is ast.parse.__code__:
            time.sleep(1e-3)

    gc.callbacks.append(switch)
    gc.set_threshold(2, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = [pool.submit(load, str(tmp_path / name)) for load, name in loads]
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(switch)
    assert all(np.array_equal(*one.result().values(), x) for one in found)
