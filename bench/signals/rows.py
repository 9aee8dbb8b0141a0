"""Arrays of segments that stay on disk until a batch of them is needed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np


@dataclass(frozen=True)
class Rows:
    """A lazy (segment, channel, N) array. Indexing by segments reads them; the other methods read nothing."""

    shape: tuple[int, ...]
    dtype: np.dtype
    _read: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def of(cls, array: np.ndarray) -> "Rows":
        return cls(array.shape, array.dtype, array.__getitem__)

    @classmethod
    def stack(cls, parts: Sequence["Rows"]) -> "Rows":
        """The segments of each part in turn."""
        if len(parts) == 1:
            return parts[0]
        dtype = np.result_type(*(part.dtype for part in parts))
        return cls((sum(map(len, parts)), *parts[0].shape[1:]), dtype, partial(_read_stacked, parts, dtype))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        """The same segments' parts, side by side on the last axis."""
        if len(parts) == 1:
            return parts[0]
        shape = (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts))
        return cls(shape, np.result_type(*(part.dtype for part in parts)), partial(_read_joined, parts))

    def take(self, segments: np.ndarray) -> "Rows":
        return Rows((len(segments), *self.shape[1:]), self.dtype, partial(_read_taken, self, np.asarray(segments)))

    def channels(self, channels: Sequence[int]) -> "Rows":
        shape = (len(self), len(channels), *self.shape[2:])
        return Rows(shape, self.dtype, partial(_read_channels, self, list(channels)))

    def batches(self, size: int) -> Iterator[np.ndarray]:
        return (self[start : start + size] for start in range(0, len(self), size))

    def __getitem__(self, segments: slice | np.ndarray) -> np.ndarray:
        return self._read(np.arange(*segments.indices(len(self))) if isinstance(segments, slice) else segments)

    def __len__(self) -> int:
        return self.shape[0]


def _read_stacked(parts: Sequence[Rows], dtype: np.dtype, segments: np.ndarray) -> np.ndarray:
    rows = np.empty((len(segments), *parts[0].shape[1:]), dtype)
    start = 0
    for part in parts:
        inside = (segments >= start) & (segments < start + len(part))
        rows[inside] = part[segments[inside] - start]
        start += len(part)
    return rows


def _read_joined(parts: Sequence[Rows], segments: np.ndarray) -> np.ndarray:
    return np.concatenate([part[segments] for part in parts], axis=-1)


def _read_taken(rows: Rows, kept: np.ndarray, segments: np.ndarray) -> np.ndarray:
    return rows[kept[segments]]


def _read_channels(rows: Rows, channels: list[int], segments: np.ndarray) -> np.ndarray:
    return rows[segments][:, channels]
