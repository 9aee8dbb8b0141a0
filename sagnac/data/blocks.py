"""The pieces in which a dataset is made and stored, so that it never has to fit in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sagnac.data.schema import Header


@dataclass(frozen=True)
class Block:
    """One chunk of the store, and so one unit of work: whole segments, or a stretch of one long segment."""

    segments: slice
    channels: slice
    samples: slice

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in (self.segments, self.channels, self.samples))


@dataclass(frozen=True)
class Signals:
    """A block's content. `sagnac` is stored from the blocks that start at channel 0."""

    otdr: np.ndarray
    sagnac: np.ndarray | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """Per-segment values that only come with the signals, kept from each segment's first block."""
    note: np.ndarray | None = None
    """What the dataset's finishing step needs to know of this block."""


def blocks_of(header: Header, chunks: tuple[int, int, int]) -> list[Block]:
    """In order of time within a segment, which is the order in which a long record's files are read."""
    segments, channels, samples = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(header.shape, chunks, strict=True)
    )
    return [Block(s, c, t) for s in segments for t in samples for c in channels]
