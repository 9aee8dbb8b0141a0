import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sagnac
from tests.bench.detector.records import STEP_S, model, record, save_part

DATA = record(*((1, 4 + 2 * n, 10 + 2 * n, 40 * n) for n in range(8)), (2, 24, 25, 100), channels=320)
LOGGED = [(4 + 2 * n, 10 + 2 * n, 80 * n + 5 + n) for n in range(7)] + [(2, 6, 400), (20, 28, 20)]
"""Seven of the eight digs, the n-th logged n metres off, and two threats that left no trace."""
KM_DAYS = 0.64 * 30 * STEP_S / 86_400


def clock(steps):
    return f"2026-01-01 09:00:{steps * STEP_S:06.3f}"


LOGS = {
    "seconds": ["start_s,end_s,label,position_m", *(f"{a * STEP_S},{b * STEP_S},dig,{m}" for a, b, m in LOGGED)],
    "clock": ["Start;End;Type;Distance (km)", *(f"{clock(a)};{clock(b)};dig;{m / 1000:.4f}" for a, b, m in LOGGED)],
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    save_part((folder := tmp_path_factory.mktemp("site")) / "a.h5", DATA, 0, None)
    return folder


def scored(site, folder, lines, **options):
    (folder / "log.csv").write_text("\n".join(lines))
    return sagnac.scan(model(), site, truth=folder / "log.csv", timezone="Europe/Warsaw", **options).attrs


@pytest.mark.parametrize("form", LOGS)
def test_the_scores_are_those_of_a_count_by_hand_with_exact_intervals(site, tmp_path, form):
    score = scored(site, tmp_path, LOGS[form])["score"]

    def found(name):
        return [score[name + end] for end in ("", "_low", "_high")]

    assert found("detection") == pytest.approx([7 / 9, *stats.binomtest(7, 9).proportion_ci()])
    counts = np.array([2, stats.chi2.ppf(0.025, 4) / 2, stats.chi2.ppf(0.975, 6) / 2])
    assert found("false_alarms_km_day") == pytest.approx(counts / KM_DAYS)
    assert found("position_error_m") == pytest.approx([3, 0, 6], abs=1)
    assert found("delay_s") == pytest.approx([STEP_S] * 3)
    assert score["missed"] == "log.csv, line 9; log.csv, line 10"


def test_the_curve_gives_what_a_scan_at_each_threshold_would(site, tmp_path, cli):
    (tmp_path / "log.csv").write_text("\n".join(LOGS["seconds"]))
    model().save(tmp_path / "model")
    done = cli("scan", tmp_path / "model", site, "-o", tmp_path / "a.csv", "--truth", tmp_path / "log.csv")
    assert "Detected 7 of 9 threats" in done.out
    events, curve = pd.read_csv(tmp_path / "a.csv"), pd.read_csv(tmp_path / "a.curve.csv")
    for point in curve[curve["threshold"] >= pd.read_csv(tmp_path / "a.score.csv")["threshold"][0]].itertuples():
        kept = events[events["score"] > point.threshold + 1e-4]
        true = ((kept["class"] == "dig") & (kept["position_m"] < 540)).sum()
        assert (point.detected, point.false_alarms) == (true, len(kept) - true)
    assert (tmp_path / "a.curve.png").exists() and (tmp_path / "a.png").exists()

    (tmp_path / "a.curve.csv").write_text("my own notes")
    assert cli("scan", tmp_path / "model", site, "-o", tmp_path / "a.csv", "--overwrite").code == 0
    assert {path.name for path in tmp_path.glob("a.*")} == {"a.csv", "a.png", "a.curve.csv"}


def test_harmless_repeated_and_unrecorded_rows_are_no_threats(site, tmp_path, caplog):
    header, first, second, *_ = LOGS["seconds"]
    lines = [header, first, first, second.replace("dig", "Background"), "100,110,dig,5", "1,2,dig,5000"]
    score = scored(site, tmp_path, lines)["score"]
    assert (score["threats"], score["detected"], score["false_alarms"]) == (1, 1, 8)
    assert "line 5, log.csv, line 6" in caplog.text
    assert scored(site, tmp_path, [header])["score"]["false_alarms"] == 9
    with pytest.raises(sagnac.SagnacError, match="--timezone"):
        scored(site, tmp_path, [line.replace(" 09:", " 10:") for line in LOGS["clock"]])


def test_an_alarm_that_is_always_on_detects_nothing(tmp_path):
    data = record((1, 0, 60, 10), steps=60, channels=24)
    data.attrs["events"] = [{"start_s": 12, "end_s": 14, "position_m": 125, "label": "dig"}]
    score = sagnac.scan(model(), data, truth=data).attrs["score"]
    assert (score["detected"], score["false_alarms"]) == (0, 1)
