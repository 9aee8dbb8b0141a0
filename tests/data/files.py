"""Writers of the files that users bring, with samples whose place can be read off their values."""

from pathlib import Path

import h5py
import numpy as np
import scipy.io

NOON = np.datetime64("2024-03-05T12:00:00", "ns")


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def noise(seed=0, shape=(200, 3), dtype="uint16"):
    """(time, channel), as the BJTU files are."""
    return (np.random.default_rng(seed).random(shape) * 9000).astype(dtype)


def ramp(start, stop, channels=4):
    """(channel, time), where each value is 100 times its sample number plus its channel."""
    return (100 * np.arange(start, stop) + np.arange(channels)[:, None]).astype(np.float32)


def save(path, array=None, **values):
    """In the format that the extension names. `array` is called `data`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    values = values if array is None else {"data": array, **values}
    with path.open("w+b") as file:
        match path.suffix.lower():
            case ".npy":
                np.save(file, array)
            case ".npz":
                np.savez_compressed(file, **values)
            case ".mat":
                scipy.io.savemat(file, values, do_compression=True)
            case _:
                with h5py.File(file, "w") as hdf:
                    hdf.update(values)
    return path


def save_mat_v73(path, **values):
    """As MATLAB writes it: HDF5 after a 512-byte header, with axes reversed and text as 16-bit codes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in values.items():
            array = np.array([[*map(ord, value)]], "uint16") if isinstance(value, str) else np.atleast_2d(value)
            file[name] = array.T
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if isinstance(value, str) else array.dtype.name)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def save_timed(path, samples, start_s, rate_hz=100):
    """A record that starts `start_s` after NOON, with channels 10 m apart from 500 m."""
    start = str(NOON + np.timedelta64(round(start_s * 1e9), "ns"))
    return save(path, samples, fs=float(rate_hz), start_time=start, dx=10.0, start_m=500.0, time_axis=1)


def class_folders(root, suffix=".npy", classes=("dig", "walk"), files=2, write=save, seed=0):
    for kind, name in enumerate(classes):
        for number in range(files):
            write(root / name / f"take{number}{suffix}", noise((seed, kind, number)))
    return root


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def damage(path, edit):
    path.write_bytes(edit(path.read_bytes()))


def zero_middle(content):
    middle = len(content) * 3 // 4
    return content[:middle] + bytes(64) + content[middle + 64 :]


def column(dataset, name):
    return dataset[name].values.tolist()


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
