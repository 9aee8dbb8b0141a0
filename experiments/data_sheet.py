"""The six tests of SEAFOM MSP-02, run by pySEAFOM on the `paper` instrument with one frequency and with four."""

import contextlib
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from pySEAFOM import crosstalk, dynamic_range, fidelity, frequency_response, self_noise, spatial_resolution

import sagnac

RATE_HZ = 10_000
GAUGE_M = 10.0
MID_FIBRE = {"events": {"position_m": 5000, "channel_share": 0}, "loop.enabled": False, "instrument.quantity": "strain"}
FIDELITY_LEVELS = (0.08, 0.25, 0.8)
BLOCKS = 10
STRETCHER_PERIOD_M = 60


def sine(frequency_hz: Any, level: Any, samples: int) -> np.ndarray:
    """A level is the peak in microstrain, times the gauge in metres."""
    return 1e-6 * level / GAUGE_M * np.sin(2 * np.pi * frequency_hz * np.arange(samples) / RATE_HZ)


@dataclass(frozen=True)
class Bench:
    """An instrument around the middle of its fibre. Unless said otherwise, a test gives a result for each channel."""

    settings: dict[str, Any]
    samples: int = 20_000

    def instrument(self, channels: int = 101, spacing_m: float = GAUGE_M) -> Any:
        layout = {"instrument.channels": channels, "instrument.channel_spacing_m": spacing_m}
        return sagnac.instrument("paper", settings=MID_FIBRE | layout | self.settings)

    def stretch(self, strain: np.ndarray, instrument: Any = None, where: Any = True) -> np.ndarray:
        """The (channel, time) microstrain that is read when the cells `where` have this strain."""
        instrument = instrument or self.instrument()
        field = np.outer(np.broadcast_to(where, instrument.cells_m.shape), strain.astype(np.float32))
        microstrain = 1e6 * np.asarray(instrument.sense(field)[0], float)
        return microstrain - microstrain.mean(axis=1, keepdims=True)

    def self_noise_picostrain_rthz(self) -> np.ndarray:
        """The rms density from 100 Hz up."""
        spectra = self_noise.calculate_self_noise(
            self.stretch(np.zeros(self.samples))[:, None], RATE_HZ, "blackman-harris"
        )
        return np.array([1e6 * np.sqrt(np.mean(density[hz >= 100] ** 2)) for hz, density in spectra])

    def distortion_percent(self, level: float) -> np.ndarray:
        found = fidelity.calculate_fidelity_thd(
            self.stretch(sine(500, level, self.samples)),
            fs=RATE_HZ,
            levels_time_steps=[0, self.samples],
            stimulus_freq=500,
            fft_size=self.samples // BLOCKS,
        )
        return np.array(found["sections"][0]["levels"][0]["per_channel_thd"])

    def response_db(self) -> np.ndarray:
        """(channel, tone), against the channel's mean."""
        tones = np.concatenate([sine(hz, 0.08, self.samples // 40) for hz in np.linspace(100, 4000, 40)])
        found = (
            frequency_response.compute_frequency_response(signal_microstrain=trace, interrogation_rate_hz=RATE_HZ)
            for trace in self.stretch(tones)
        )
        return np.array([one["normalized_db"] for one in found])

    def resolution_m(self, stretchers: int, level: float = 0.5, averaged: bool = False) -> np.ndarray:
        """For each of several stretchers of 3 gauges, or for their mean signal, with a channel every metre."""
        instrument, samples = self.instrument(stretchers * STRETCHER_PERIOD_M, 1.0), self.samples // 40
        along_m = (instrument.cells_m - instrument.channels_m[0]) % STRETCHER_PERIOD_M
        where = np.abs(along_m - STRETCHER_PERIOD_M / 2) < 1.5 * GAUGE_M
        sections = self.stretch(sine(100, level, samples), instrument, where).reshape(stretchers, -1, samples)
        options = {"fs": RATE_HZ, "ref_freq_hz": 100, "target_pos_m": STRETCHER_PERIOD_M / 2, "fft_size": samples}
        found = (
            spatial_resolution.calculate_spatial_resolution(
                section_data=section, **options, snr_threshold_db=0, show_plot=False, print_report=False
            )
            for section in (sections.mean(axis=0, keepdims=True) if averaged else sections)
        )
        return np.array([one["spatial_resolution_m"] for one in found])

    def crosstalk(self) -> dict[str, Any]:
        """pySEAFOM's result for a stretcher of 2 gauges, with 50 gauges on each side."""
        instrument = self.instrument()
        where = np.abs(instrument.cells_m - instrument.channels_m.mean()) < GAUGE_M
        return crosstalk.calculate_crosstalk(
            section_data=self.stretch(sine(100, 0.5, self.samples), instrument, where),
            stimulus_freq=100,
            fs=RATE_HZ,
            fft_size=self.samples // 2,
            gauge_length=GAUGE_M,
            stretcher_length=2 * GAUGE_M,
            channel_spacing=GAUGE_M,
        )

    def dynamic_range_microstrain(self, channels: int = 101) -> np.ndarray:
        """The peak strain at which the envelope of a rising 500 Hz tone first errs by 30%.

        Speckle alone can put a channel's gain out by that much, so the first tenth of the ramp calibrates it.
        """
        top_level, time_s, early = 1.5, np.arange(self.samples) / RATE_HZ, slice(self.samples // 10)
        ramp, limits = sine(500, np.linspace(0, top_level, self.samples), self.samples), []
        for trace in self.stretch(ramp, self.instrument(channels)):
            trace = dynamic_range.data_processing(trace, data_is_strain=True, highpass_hz=100, fs=RATE_HZ)
            gain = trace[early] @ ramp[early] / (1e6 * ramp[early] @ ramp[early])
            found = dynamic_range.compute_dynamic_range_hilbert(
                time_s,
                trace / gain,
                max_strain_microstrain=top_level / GAUGE_M,
                ref_freq_hz=500,
                smooth_window_s=0.004,
                safezone_s=time_s[early.stop],
            )
            limits.append(found["dynamic_range_limit_strain"])
        return np.array(limits)


def data_sheet(bench: Bench) -> dict[str, str]:
    noise, leaks = bench.self_noise_picostrain_rthz(), bench.crosstalk()
    return {
        "self-noise, rms over channels, pε/√Hz": f"{np.sqrt(np.mean(noise**2)):.1f}",
        "self-noise, pε/√Hz": f"{np.median(noise):.1f}",
        **{f"THD at {level}, %": f"{np.median(bench.distortion_percent(level)):.2f}" for level in FIDELITY_LEVELS},
        "frequency response, largest deviation, dB": f"{np.median(np.abs(bench.response_db()).max(axis=1)):.2f}",
        "spatial resolution, m": f"{np.nanmedian(bench.resolution_m(25)):.1f}",
        "the same, mean signal of 150 at 0.05, m": f"{bench.resolution_m(150, 0.05, averaged=True)[0]:.1f}",
        "crosstalk, worst channel, dB": f"{leaks['max_xt_db']:.0f}",
        "crosstalk, dB": f"{np.nanmedian(leaks['crosstalk_db']):.0f}",
        "dynamic range at 500 Hz, µε": f"{np.median(bench.dynamic_range_microstrain()):.3f}",
    }


if __name__ == "__main__":
    with contextlib.redirect_stdout(io.StringIO()):  # pySEAFOM prints as it goes
        one, four = (data_sheet(Bench({"receiver.frequencies": count})) for count in (1, 4))
    print("| test | 1 frequency | 4 frequencies |\n|---|---|---|")
    for test in one:
        print(f"| {test} | {one[test]} | {four[test]} |")
