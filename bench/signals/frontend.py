"""From raw segments to the views that routes take.

The steps are imported where they run, so that planning a run, or refusing one, does not wait for JAX.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from jaxtyping import Shaped

from sagnac.bench.signals.sensors import Inputs
from sagnac.bench.signals.settings import FAMILIES, AlignmentSettings, FeatureSettings, PreprocessSettings
from sagnac.bench.signals.slips import mend_slips
from sagnac.errors import SagnacError, suggest
from sagnac.settings import Settings

_FROM_RAW = ("cao-statistics", "cao-image")
_FROM_MENDED = ("physical", "outlines", "kernels")
VIEWS = ("signals", *FAMILIES, *_FROM_MENDED, *_FROM_RAW, "raw")
_NO_ZERO = ("phase", "strain")
"""Quantities whose offset is arbitrary."""
THREADS = min(os.cpu_count() or 1, 8)
PART_SEGMENTS = 24


class Steps(Settings):
    """The part of a front end that a user sets. The rest comes from the data."""

    preprocess: PreprocessSettings = PreprocessSettings()
    features: FeatureSettings = FeatureSettings()
    alignment: AlignmentSettings = AlignmentSettings()


class FrontEnd(Steps):
    """All that is done to a segment before a route sees it. None of it is fitted."""

    sample_rate_hz: float | None = None
    quantity: str = "unknown"
    inputs: Inputs = Inputs.OTDR

    @property
    def conditioned_rate_hz(self) -> float | None:
        return self.sample_rate_hz and self.sample_rate_hz / self.preprocess.factor(self.sample_rate_hz)

    @property
    def aligns(self) -> bool:
        return self.inputs.has_both and self.alignment.enabled

    def conditioned_samples(self, raw_samples: int) -> int:
        return -(-raw_samples // self.preprocess.factor(self.sample_rate_hz))

    def at_own_rate(self, x: np.ndarray, rate_hz: float | None) -> np.ndarray:
        """Raw samples at `rate_hz`, resampled to this front end's rate where both are known."""
        from sagnac.bench.signals.conditioning import resample

        return resample(x, rate_hz, self.sample_rate_hz) if rate_hz and self.sample_rate_hz else x

    def recipe(self, view: str) -> dict[str, Any]:
        """The settings that the values of `view` depend on."""
        unused = set()
        if not self.aligns or view == "raw":
            unused.add("alignment")
        if view not in (*FAMILIES, "physical"):
            unused.add("features")
        if view in (*_FROM_RAW, "raw"):
            unused.add("preprocess")
        return self.model_dump(mode="json", exclude=unused)

    def compute(
        self,
        otdr: Shaped[np.ndarray, "segment channel time"],
        sagnac: Shaped[np.ndarray, "segment time"] | None,
        views: Sequence[str],
    ) -> dict[str, Shaped[np.ndarray, "segment channel n"]]:
        """The `views` of a batch, always finite. With hybrid inputs the Sagnac stream is the last channel.

        Every segment goes through the same compiled programs by itself, so its values are the same, bit for bit,
        in any batch. A segment also fits the processor's cache, which a batch would not.
        """
        for view in views:
            if view not in VIEWS:
                raise SagnacError(f"{view} is not a view; {suggest(view, VIEWS)}")
        if sagnac is None and self.inputs.has_loop:
            raise SagnacError(f"--inputs {self.inputs} needs a Sagnac channel and the data has none; use --inputs otdr")
        loops = [None] * len(otdr) if sagnac is None else sagnac
        size = min(PART_SEGMENTS, -(-len(otdr) // THREADS))
        if len(otdr) == size:
            return self._compute_part(views, otdr, loops)
        starts = range(0, len(otdr), size)
        with ThreadPoolExecutor(THREADS) as pool:
            parts = list(pool.map(lambda i: self._compute_part(views, otdr[i : i + size], loops[i : i + size]), starts))
        return {view: np.concatenate([part[view] for part in parts]) for view in views}

    def _compute_part(self, views: Sequence[str], otdr: np.ndarray, sagnac: Any) -> dict[str, np.ndarray]:
        from sagnac.bench.signals.conditioning import condition, single_precision
        from sagnac.bench.signals.features import cao, extract

        stored = [self._sensors(*pair) for pair in zip(otdr, sagnac, strict=True)]
        found = {"raw": _exactly(stored)} if "raw" in views else {}
        segments = [self._aligned(sensors) for sensors in stored] if set(views) - set(found) else []
        found |= {
            view: np.stack([np.concatenate([work(x) for x in sensors]) for sensors in segments])
            for view, work in zip(_FROM_RAW, (cao.statistics, cao.image), strict=True)
            if view in views
        }
        if set(views) - set(found):
            joined = (np.concatenate([single_precision(x) for x in sensors]) for sensors in segments)
            found["signals"] = np.stack([condition(x, self.preprocess, self.sample_rate_hz) for x in joined])
            found |= extract(found["signals"], [view for view in FAMILIES if view in views], self.features)
        if set(views) - set(found):
            found |= self._from_mended(views, found["signals"], stored)
        return {view: found[view] for view in views}

    def _from_mended(
        self, views: Sequence[str], signals: np.ndarray, stored: list[list[np.ndarray]]
    ) -> dict[str, np.ndarray]:
        """The views of `auto`, which are taken after the φ-OTDR's phase slips are mended."""
        from sagnac.bench.signals.features import extract, kernels, octaves

        if self.quantity == "phase" and self.inputs.has_otdr:
            signals = mend_slips(signals, self.inputs.has_both)
        rows, found = octaves.Octaves(signals.reshape(-1, signals.shape[2])), {}
        if "physical" in views:
            offsets = np.zeros(signals.shape[:2])
            if self.quantity not in _NO_ZERO and self.inputs.has_otdr:
                offsets[:, : len(stored[0][0])] = [otdr.mean(axis=1, dtype=np.float64) for otdr, *_ in stored]
            families = np.concatenate(list(extract(signals, FAMILIES, self.features).values()), axis=2)
            found["physical"] = np.hstack([families.reshape(offsets.size, -1), rows.describe(offsets.reshape(-1, 1))])
        if "outlines" in views:
            found["outlines"] = rows.outlines()
        if "kernels" in views:
            found["kernels"] = kernels.kernel_features(rows.scales)
        return {view: values.reshape(*signals.shape[:2], -1) for view, values in found.items()}

    def _sensors(self, otdr: np.ndarray, sagnac: Any) -> list[Shaped[np.ndarray, "channel time"]]:
        """The raw channels of each sensor in use, without gaps."""
        from sagnac.bench.signals.conditioning import fill_gaps

        fibre = [fill_gaps(otdr)] if self.inputs.has_otdr else []
        return [*fibre, fill_gaps(sagnac)[None]] if self.inputs.has_loop else fibre

    def _aligned(self, sensors: list[np.ndarray]) -> list[np.ndarray]:
        if not self.aligns:
            return sensors
        from sagnac.bench.signals.align.lags import delay, estimate_lag

        otdr, (sagnac,) = sensors
        return [otdr, delay(sagnac, round(estimate_lag(otdr, sagnac, self.quantity, self.alignment).samples))[None]]


def _exactly(segments: list[list[np.ndarray]]) -> np.ndarray:
    """In the smallest float that holds the stored type. Differences and squares of integers would overflow."""
    dtype = np.result_type(np.float32, *segments[0])
    return np.stack([np.concatenate(sensors, dtype=dtype) for sensors in segments])
