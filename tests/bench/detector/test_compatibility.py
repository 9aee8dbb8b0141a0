import numpy as np
import pytest
from scipy import signal

import sagnac
from tests.bench.detector.records import model, record, spans, train
from tests.synthetic import QUICK, tones

RAD = 4 * np.pi * 1.4682 * 0.78 / 1550e-9 * 10
"""For a strain of 1 over 10 m."""


def restated(data, quantity, units, change=lambda phase: phase, **attrs):
    otdr = (data["otdr"].dims, change(data["otdr"].values.astype(float)), {"quantity": quantity, "units": units})
    return data.assign(otdr=otdr).assign_attrs(channel_spacing_m=2.0, **attrs)


def as_rate(phase):
    return np.diff(phase, prepend=phase[..., :1]) * 1000 / RAD


SAME = [
    ("phase", "Radians", lambda phase: phase),
    ("phase", "unknown", lambda phase: phase),
    ("phase", "deg", np.degrees),
    ("strain", "µε", lambda phase: phase / RAD * 1e6),
    ("strain_rate", "Nano-strain/S", lambda phase: as_rate(phase) * 1e9),
    ("strain_rate", "m m-1 s-1", as_rate),
]


@pytest.mark.parametrize(("quantity", "units", "change"), SAME)
def test_the_same_signal_in_other_terms_gets_the_same_verdict(quantity, units, change):
    data = tones(strength=1, seed=3, recordings=2)
    found = sagnac.predict(model(), restated(data, quantity, units, change, gauge_length_m=10))
    np.testing.assert_allclose(found.filter(like="p_"), sagnac.predict(model(), data).filter(like="p_"), atol=1e-3)


def test_a_model_of_strain_rate_scans_and_is_tested_on_phase():
    rates = restated(tones(), "strain_rate", "1/s", as_rate)
    assert spans(sagnac.scan(train(rates), record((2, 5, 9, 20)), gauge_length_m=10)) == [("knock", 5, 9)]
    phases = tones(seed=1).assign_attrs(gauge_length_m=10)
    run = sagnac.benchmark(rates, test_on=phases, routes="stft-svm", settings=QUICK, report=False)
    assert run.results["accuracy"][0] == 1
    assert any("converted from phase" in note for note in run.audit["notes"])


def test_faults_outlive_a_conversion():
    data = restated(tones(recordings=1), "strain_rate", "1/s", as_rate, gauge_length_m=10)
    data["otdr"].values[0, 1], data["otdr"].values[1, 2, 7] = 3e-7, 9e36
    assert sagnac.predict(model(), data)["problem"][:3].tolist() == [
        "dead channels 1",
        "missing samples in channels 2",
        "",
    ]


@pytest.mark.parametrize(
    ("quantity", "units", "change", "remedy"),
    [
        ("strain", "m/m", np.positive, "--gauge-length"),
        ("strain", "unknown", np.positive, "--units"),
        ("phase", "unknown", lambda phase: phase.astype(np.int16), "--units"),
        ("unknown", "unknown", np.positive, "--quantity"),
        ("intensity", "counts", np.positive, "--background"),
    ],
)
def test_what_cannot_be_converted_is_refused_with_the_remedy(quantity, units, change, remedy):
    for use in (sagnac.predict, sagnac.scan):
        with pytest.raises(sagnac.SagnacError, match=remedy):
            use(model(), restated(tones(recordings=1), quantity, units, change))


@pytest.mark.parametrize("use", [sagnac.predict, sagnac.scan])
def test_another_spacing_and_a_missing_band_are_pointed_out(use, caplog):
    data, trained = tones(recordings=1).assign_attrs(channel_spacing_m=2.0), model()
    caplog.set_level("WARNING", "sagnac")
    low_pass = signal.butter(8, 100, fs=1000, output="sos")
    cases = {
        "": data,
        "channel spacing of dataset is 5 m": data.assign_attrs(channel_spacing_m=5.0),
        "nothing above 250 Hz": data.isel(time=slice(None, None, 2)).assign_attrs(sample_rate_hz=500.0),
        "nothing above": restated(data, "phase", "rad", lambda phase: signal.sosfiltfilt(low_pass, phase)),
    }
    for words, case in cases.items():
        caplog.clear()
        use(trained, case)
        assert words in caplog.text and len(caplog.records) == bool(words)


def test_asking_predict_for_a_rate_that_validation_cannot_show_adds_no_alarms():
    data = tones(strength=0.5, seed=2)
    alarms = [(sagnac.predict(model(), data, nar=nar)["predicted"] != "background").sum() for nar in (None, 1e-6)]
    assert alarms[1] <= alarms[0]
