"""The windows of a long record, and what a model says of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import scipy

from sagnac.bench.detector.compatibility import Conversion, samples_needed
from sagnac.bench.detector.levels import Gate, band_levels
from sagnac.bench.detector.loop import quieter, share_out, without_lasting
from sagnac.bench.detector.model import Model, alarm_scores
from sagnac.bench.signals.sensors import Inputs, channel_faults
from sagnac.data.timeline import Timeline

SHORTEST = 0.25
"""Of a window. A stretch between this and a whole one is mirrored to fill it."""
LEAST_TAIL = 0.02
"""Of a window. Less than this at the end of a stretch gets no step of its own."""
CLEARED_UNDER = 0.3
"""The gate learns from windows with a lower probability of any threat."""
LOOK_BACK = (2, 4, 7, 10, 14, 19, 25, 32, 42, 53, 64)
"""So many steps before a block, the loop's quietest moment is looked for."""
BLOCK_SAMPLES, BATCH_SAMPLES = 64 << 20, 2 << 20
TILE_CHANNELS = 32
MOST_AT_ONCE = 256
_ACROSS_CHANNELS = ("cao-image",)
"""The views in which a channel's values depend on the others of its window."""


class Step(NamedTuple):
    """One window's length of the whole fibre."""

    stretch: int
    start: int
    stop: int
    start_ns: int
    end_ns: int
    is_provisional: bool = False
    """It ends with the record, and would lie elsewhere if the record were longer."""


class Judgement(NamedTuple):
    step: Step
    probabilities: np.ndarray
    """(window, class); NaN where the window was skipped."""
    levels: np.ndarray
    dead: np.ndarray
    dead_loop: bool
    is_judged: bool


@dataclass(frozen=True)
class Scanner:
    """Windows of the size of the model's segments, end to end in time and overlapping by half along the fibre."""

    model: Model
    timeline: Timeline
    conversion: Conversion
    gated: bool

    @cached_property
    def length(self) -> int:
        return samples_needed(self.model.card.acquisition, self.timeline.header)

    @cached_property
    def windows(self) -> np.ndarray:
        """(window, channel of the window): the record's channels, mirrored if they are too few."""
        count, width = self.timeline.header.n_channels, self.model.card.acquisition.n_channels
        if count < width:
            return np.pad(np.arange(count), ((width - count) // 2, (width - count + 1) // 2), "reflect")[None]
        return np.unique([*range(0, count - width + 1, max(1, width // 2)), count - width])[:, None] + np.arange(width)

    def steps(self, from_ns: int | None = None) -> Iterator[Step]:
        """The last step of a stretch ends where it does, so that nothing is left unseen."""
        timeline, length = self.timeline, self.length
        for number, stretch in enumerate(timeline.stretches):
            size, first = stretch.n_samples, 0 if from_ns is None else timeline.sample_at(stretch, from_ns)
            first = max(first, 0)
            starts = range(first, size - length + 1, length)
            left = size - first - len(starts) * length
            has_tail = left > LEAST_TAIL * length and size >= SHORTEST * length
            for index in range(len(starts) + has_tail):
                start = starts[index] if index < len(starts) else max(0, size - length)
                stop = min(start + length, size)
                last, sample = stretch.locate(stop - 1)
                times_ns = timeline.time_ns(*stretch.locate(start)), timeline.time_ns(last, sample + 1)
                yield Step(number, start, stop, *times_ns, index == len(starts) and stretch is timeline.stretches[-1])

    def blocks(self, from_ns: int | None = None) -> Iterator[list[Step]]:
        """Each is judged without the others, so that they can be shared out and any one repeated."""
        steps, size = self.steps(from_ns), min(max(BLOCK_SAMPLES // self._step_samples, 12), 64)
        while block := list(islice(steps, size)):
            yield block

    @property
    def _step_samples(self) -> int:
        return self.timeline.header.n_channels * max(self.length, self.model.card.acquisition.n_samples)

    def judge(self, block: Sequence[Step]) -> list[Judgement]:
        """Small steps go to the model together, in ever larger batches as the gate learns."""
        gate = Gate(self.timeline.header.n_channels, self.length)
        quiet = self._quietest_loop(block[0]) if self.model.card.task.inputs.has_loop else None
        found: list[Judgement] = []
        while len(found) < len(block):
            size = max(1, min(3 * len(found), BATCH_SAMPLES // self._step_samples))
            judged, quiet = self._judge_batch(block[len(found) :][:size], gate, quiet, not found)
            found += judged
        return found

    def _judge_batch(
        self, steps: Sequence[Step], gate: Gate, quiet: np.ndarray | None, starts_block: bool
    ) -> tuple[list[Judgement], np.ndarray | None]:
        otdr, loops, dead = self._read(steps)
        quantity = self.model.card.acquisition.quantity, self.model.card.acquisition.units
        levels = band_levels(otdr.reshape(-1, self.length), quantity == ("phase", "rad")).reshape(*dead.shape, -1)
        changed = gate.changed(levels) if self.gated else np.ones(dead.shape, bool)
        usable = dead[:, self.windows].mean(2) <= 0.5
        wanted = changed[:, self.windows].any(2) & usable
        otdr = self.model.at_own_rate(otdr, None, self.timeline.header.sample_rate_hz)[0]
        probabilities = np.full((*wanted.shape, len(self.model.classes)), np.nan, np.float32)
        common, is_judged = None, np.ones(len(steps), bool)
        if self.model.card.task.inputs.has_loop:
            common = np.zeros((len(steps), otdr.shape[2]), np.float32)
            for index, loop in enumerate(loops):
                if loop is not None:
                    is_first, quiet = quiet is None or starts_block, quieter(quiet, loop)
                    quiet = without_lasting(quiet, otdr[index], loop) if is_first else quiet
                if quiet is None:
                    is_judged[index] = wanted[index] = False
                    continue
                common[index] = quiet
                owners, own = share_out(otdr[index], quiet if loop is None else loop, quiet, self.windows)
                owners, own = owners[usable[index, owners]], own[usable[index, owners]].astype(np.float32)
                wanted[index, owners] = False
                probabilities[index, owners] = self._alone(otdr, np.full(len(owners), index), owners, own)
        if wanted.any():
            probabilities[wanted] = self._together(otdr, wanted, common)
        assert self.model.background is not None
        suspect = (alarm_scores(probabilities, self.model.background) >= CLEARED_UNDER) | ~usable | ~is_judged[:, None]
        for index in range(len(steps) * self.gated):
            cleared = np.ones(dead.shape[1], bool)
            cleared[self.windows[suspect[index]]] = False
            gate.learn(levels[index], changed[index], cleared)
        dead_loop = [common is not None and loop is None for loop in loops]
        return list(map(Judgement, steps, probabilities, levels, dead, dead_loop, is_judged.tolist())), quiet

    def _together(self, otdr: np.ndarray, wanted: np.ndarray, loops: np.ndarray | None) -> np.ndarray:
        """The probabilities of the `wanted` windows of each step, with each channel through the front end once."""
        steps, windows = np.nonzero(wanted)
        if set(self.model.route.takes) & set(_ACROSS_CHANNELS):
            return self._alone(otdr, steps, windows, None if loops is None else loops[steps])
        rows, places = np.unique(steps[:, None] * otdr.shape[1] + self.windows[windows], return_inverse=True)
        # Tiles of one size, so that the front end is compiled once. The last is filled up with repeats.
        tiles = np.resize(rows, (-(-len(rows) // TILE_CHANNELS), TILE_CHANNELS))
        samples = otdr.reshape(-1, otdr.shape[2])
        # Long tiles go alone, for the front end would start threads, and each keeps the memory that it has freed.
        parts = self._parts(len(tiles), 4 * TILE_CHANNELS * otdr.shape[2])
        views = np.concatenate([self._views(Inputs.OTDR, samples[tiles[part]], None) for part in parts])
        views, places = views.reshape(-1, views.shape[2]), places.reshape(len(windows), -1)
        if loops is not None:
            places = np.column_stack([places, len(views) + steps])
            views = np.concatenate([views, self._views(Inputs.SAGNAC, otdr[:, :1], loops)[:, 0]])
        parts = self._parts(len(places), views[places[0]].size)
        return np.concatenate([self.model.route.predict_proba(views[places[part]]) for part in parts])

    def _views(self, inputs: Inputs, otdr: np.ndarray, loops: np.ndarray | None) -> np.ndarray:
        takes = self.model.route.takes
        views = self.model.card.front_end.model_copy(update={"inputs": inputs}).compute(otdr, loops, takes)
        return np.concatenate([views[view] for view in takes], axis=-1)

    def _alone(self, otdr: np.ndarray, steps: np.ndarray, windows: np.ndarray, loops: np.ndarray | None) -> np.ndarray:
        """The same, each window through the front end by itself."""
        found = [
            self.model.probabilities(
                otdr[steps[part, None], self.windows[windows[part]]], None if loops is None else loops[part]
            )
            for part in self._parts(len(windows), self.windows.shape[1] * otdr.shape[2])
        ]
        return np.concatenate([np.empty((0, len(self.model.classes))), *found])

    @staticmethod
    def _parts(count: int, values_in_each: int) -> Iterator[slice]:
        size = min(MOST_AT_ONCE, max(1, BATCH_SAMPLES // values_in_each))
        return (slice(start, start + size) for start in range(0, count, size))

    def _read(self, steps: Sequence[Step]) -> tuple[np.ndarray, list[np.ndarray | None], np.ndarray]:
        """(step, channel, time) in the model's quantity, each step's loop at the model's rate, and the dead channels.

        The nearest live channel stands in for a dead one. A loop is None where it is dead or unused.
        """
        from sagnac.bench.signals.conditioning import fill_gaps

        fibres, loops = [], []
        for number, group in groupby(steps, key=lambda step: step.stretch):
            run = list(group)
            otdr, loop = self.timeline.read(self.timeline.stretches[number], run[0].start, run[-1].stop)
            for step in run:
                samples = slice(step.start - run[0].start, step.stop - run[0].start)
                fibres.append(self._filled(self.conversion(otdr[:, samples])))
                loops.append(self._live_loop(None if loop is None else loop[samples]))
        otdr = np.ascontiguousarray(fibres[0])[None] if len(fibres) == 1 else np.stack(fibres)
        dead, gaps = channel_faults(otdr)
        if dead.any() or gaps.any():
            nearest = [_nearest_live(row) for row in dead]
            otdr = fill_gaps(otdr[np.arange(len(otdr))[:, None], nearest])
        return otdr, loops, dead

    def _filled(self, x: np.ndarray) -> np.ndarray:
        if x.shape[-1] == self.length:
            return x
        return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, self.length - x.shape[-1])], "reflect")

    def _live_loop(self, loop: np.ndarray | None) -> np.ndarray | None:
        from sagnac.bench.signals.conditioning import fill_gaps, single_precision

        if loop is None or not self.model.card.task.inputs.has_loop or channel_faults(loop[None, None])[0].all():
            return None
        whole = single_precision(self._filled(fill_gaps(loop)))
        return self.model.at_own_rate(whole, None, self.timeline.header.sample_rate_hz)[0]

    def _quietest_loop(self, step: Step) -> np.ndarray | None:
        stretch, quiet = self.timeline.stretches[step.stretch], None
        for start in (step.start - back * self.length for back in LOOK_BACK if back * self.length <= step.start):
            loop = self._live_loop(self.timeline.read(stretch, start, start + self.length, loop_only=True)[1])
            quiet = quiet if loop is None else quieter(quiet, loop)
        return quiet


def _nearest_live(dead: np.ndarray) -> np.ndarray:
    if dead.all():
        return np.arange(len(dead))
    return scipy.ndimage.distance_transform_edt(dead, return_distances=False, return_indices=True)[0]
