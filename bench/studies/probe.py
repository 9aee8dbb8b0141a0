"""Each sensor's SNR against frequency, measured on tones and with no classifier."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy  # loads its parts on first use
import xarray as xr
from jaxtyping import Float

from sagnac.bench.evaluation import statistics
from sagnac.bench.studies.simulation import resized, vary
from sagnac.data.batches import batch_slices, read_batch
from sagnac.data.truth import truth_table
from sagnac.scenarios.loading import load_scenario
from sagnac.scenarios.settings import Scenario

FLOOR_DB = -10.0
"""A tone any weaker cannot be told from the noise in one segment."""
_MIN_CYCLES = 5
_MOST_NOISE_BINS = 12


def probe_scenario(scenario: Scenario, segments: int) -> tuple[Scenario, list[float]]:
    """The scenario with the `probe` preset's tones for its events, and those tones that a segment resolves."""
    probe, instrument = load_scenario("probe"), scenario.instrument
    margin_hz = _MIN_CYCLES * instrument.sample_rate_hz / instrument.samples
    offered_hz = probe.sources["tones"].parameters["frequencies_hz"]
    tones_hz = [hz for hz in offered_hz if margin_hz <= hz <= instrument.sample_rate_hz / 2 - margin_hz]
    swapped = scenario.model_copy(update={"classes": probe.classes, "sources": probe.sources})
    changes = {"events.strength_db": probe.events.strength_db, "sources.tones.parameters.frequencies_hz": tones_hz}
    return resized(vary(swapped, changes), segments, 1), tones_hz


def tone_snr_db(
    x: Float[np.ndarray, "segment time"], tones_hz: Sequence[float], rate_hz: float
) -> Float[np.ndarray, "segment tone"]:
    """Each tone's power over the noise in 1 Hz beside it."""
    samples = x.shape[-1]
    bin_hz, time_s = rate_hz / samples, np.arange(samples) / rate_hz
    tapered = scipy.signal.detrend(x.astype(np.float64)) * np.sin(np.pi * np.arange(samples) / samples)[None] ** 2
    ratios = []
    for hz in tones_hz:
        # Whole bins away, and two or more, Hann's window lets none of the tone through.
        reach = int(np.clip(min(hz, rate_hz / 2 - hz) / bin_hz / 4, 3, _MOST_NOISE_BINS))
        steps = np.array([0, *range(2, reach + 1), *range(-reach, -1)])
        power = np.abs(tapered @ np.exp(-2j * np.pi * np.outer(time_s, hz + steps * bin_hz))) ** 2
        ratios.append((power[:, 0] / np.maximum(power[:, 1:].mean(axis=1), 1e-300) - 1) * 1.5 * bin_hz)
    return 10 * np.log10(np.maximum(np.stack(ratios, axis=1), 10 ** (FLOOR_DB / 10)))


def snr_table(dataset: xr.Dataset, located: xr.Dataset, sagnac: bool, tones_hz: Sequence[float]) -> pd.DataFrame:
    """The median SNR over the recordings, of the loop or of the channel nearest the tones, as `located` has them."""
    offset_m = truth_table(located)["position_m"].to_numpy() - located["start_m"].values
    nearest = np.rint(offset_m / located.attrs["channel_spacing_m"]).astype(int).clip(0, dataset.sizes["channel"] - 1)
    found = []
    for part in batch_slices(dataset):
        otdr, loop = read_batch(dataset, part)
        streams = loop if sagnac and loop is not None else otdr[np.arange(len(otdr)), nearest[part]]
        found.append(tone_snr_db(streams, tones_hz, dataset.attrs["sample_rate_hz"]))
    rows = [
        (hz, np.median(snrs_db), *scipy.stats.quantile_test(snrs_db).confidence_interval(statistics.LEVEL))
        for hz, snrs_db in zip(tones_hz, np.concatenate(found).T, strict=True)
    ]
    return pd.DataFrame(rows, columns=["frequency_hz", "snr_db", "snr_db_low", "snr_db_high"])
