"""Scanning files where they lie: gaps, overlaps, strays, kills and folders that grow."""

import os
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sagnac
from sagnac.bench.detector import progress
from sagnac.bench.detector import scan as scanning
from sagnac.bench.detector.windows import Scanner
from sagnac.figures import style
from sagnac.tables import read_csv
from tests.bench.detector.records import START, STEP, STEP_S, model, record, save_part, spans

EVENTS = (1, 2, 8, 10), (2, 17, 23, 30), (1, 60, 70, 40), (2, 150, 160, 2)
FOUND = [("dig", 2, 8), ("knock", 17, 23), ("dig", 60, 70), ("knock", 150, 160)]
DATA = record(*EVENTS, steps=160, channels=48)
END = 160 * STEP


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr(scanning, "draw_waterfall", lambda *_: None)
    monkeypatch.setattr(style, "save_figure", lambda _, path: path.touch())


@pytest.fixture
def judged(monkeypatch):
    """The steps that have gone to the model."""
    steps, judge = [], Scanner.judge
    monkeypatch.setattr(Scanner, "judge", lambda self, block: steps.extend(block) or judge(self, block))
    return steps


def save_parts(folder, *parts):
    for start, stop, *late_ms in parts:
        save_part(folder / f"{END - start}.h5", DATA, start, stop, *late_ms)


@pytest.mark.parametrize(
    "parts",
    [
        [(0, 5000), (5000, 5100), (5100, END)],
        [(0, 5500), (4000, END), (4100, 4900)],
        [(0, 5000), (5000, END, 1)],
        [(0, 5000), (5000, END, 20)],
        [(0, 7000), (50 * STEP, END)],
    ],
    ids=["unequal", "overlaps", "a sample late", "a short gap in an event", "a file missing"],
)
def test_a_folder_gives_the_events_of_the_record_that_it_was_cut_from(tmp_path, parts):
    save_parts(tmp_path, *parts)
    events = sagnac.scan(model(), tmp_path)
    assert events["class"].tolist() == [name for name, *_ in FOUND]
    np.testing.assert_allclose(events[["start_s", "end_s"]] / STEP_S, [ends for _, *ends in FOUND], atol=1)
    assert events["source"].tolist()[::3] == [f"{END}.h5", f"{END - max(parts, key=lambda part: part[1])[0]}.h5"]


def test_what_else_lies_in_the_folder_changes_nothing(tmp_path):
    save_parts(tmp_path, (0, 9000), (9000, END))
    (tmp_path / "log.csv").write_text("start_s,end_s,label\n1,2,dig\n")
    np.save(tmp_path / "positions.npy", np.arange(48.0))
    model().save(tmp_path / "model")
    for _ in range(2):
        assert spans(sagnac.scan(model(), tmp_path, tmp_path / "events.csv", overwrite=True)) == FOUND


@pytest.mark.parametrize("fault", ["truncated", "another rate", "another fibre", "other samples"])
def test_a_file_that_does_not_belong_is_refused_or_skipped_on_request(tmp_path, fault):
    save_parts(tmp_path, (0, 4000), (4000, 8000))
    odd = {"another fibre": DATA.isel(channel=slice(40)), "other samples": record(channels=48, seed=2)}.get(fault, DATA)
    start = 0 if fault == "other samples" else 8000
    save_part(tmp_path / "odd.h5", odd, start, start + 2000, fs=500 if fault == "another rate" else 1000)
    if fault == "truncated":
        os.truncate(tmp_path / "odd.h5", 9000)
    with pytest.raises(sagnac.SagnacError, match=r"(?s)odd\.h5: .*--skip-bad"):
        sagnac.scan(model(), tmp_path)
    assert spans(sagnac.scan(model(), tmp_path, skip_bad=True)) == FOUND[:2]


def test_appending_as_a_folder_grows_gives_the_table_of_one_scan_and_repeats_little(tmp_path, judged):
    site, table, edges = tmp_path / "site", tmp_path / "events.csv", [0, 1000, 5000, 16_000, 17_000, 39_000, END]
    for start, stop in pairwise(edges):
        save_parts(site, (start, stop))
        if stop == 17_000:  # still being written
            os.truncate(site / f"{END - start}.h5", 9000)
            assert spans(sagnac.scan(model(), site, table, append=True))[-1] == ("dig", 60, 62)
            save_parts(site, (start, stop))
        judged.clear()
        sagnac.scan(model(), site, table, append=True)
    assert len(judged) == 160 - 128
    sagnac.scan(model(), site, tmp_path / "once.csv")
    assert table.read_text() == (tmp_path / "once.csv").read_text()
    assert spans(read_csv(table)) == FOUND


@pytest.mark.parametrize(
    "change",
    ["a file grows", "a file comes late", "a file is filled in", "room is filled and more made", "old files go"],
)
def test_append_follows_every_kind_of_change(tmp_path, change):
    site, table = tmp_path / "site", tmp_path / "events.csv"
    save_parts(site, (0, 3000), (9000, 30_000))
    if change.startswith("room"):
        save_part(site / f"{END - 9000}.h5", DATA.assign(otdr=DATA["otdr"] * (np.arange(END) < 12_000)), 9000, 30_000)
    if change != "a file comes late":
        save_part(site / "b.h5", DATA.assign(otdr=DATA["otdr"] * (change != "a file is filled in")), 3000, 9000)
    sagnac.scan(model(), site, table)
    if change == "old files go":
        for path in site.iterdir():
            path.unlink()
    elif change in ("a file comes late", "a file is filled in"):
        save_part(site / "b.h5", DATA, 3000, 9000)
    save_parts(site, (9000 if change == "a file grows" or change.startswith("room") else 30_000, END))
    assert spans(sagnac.scan(model(), site, table, append=True)) == FOUND


def test_append_keeps_corrections_and_refuses_other_settings(tmp_path):
    save_parts(site := tmp_path / "site", (0, 9000))
    sagnac.scan(model(), site, table := tmp_path / "events.csv")
    with pytest.raises(sagnac.SagnacError, match="another model, threshold or fibre"):
        sagnac.scan(model(), site, table, append=True, channels="0:20")
    table.write_text(corrected := table.read_text().replace("knock", "background"))
    with pytest.raises(sagnac.SagnacError, match="edited"):
        sagnac.scan(model(), site, table, append=True)
    assert table.read_text() == corrected


def test_an_interrupted_scan_leaves_no_table_and_goes_on_where_it_was(tmp_path, monkeypatch, judged):
    save_parts(site := tmp_path / "site", (0, 20_000), (20_000, END))
    table, save = tmp_path / "events.csv", progress.Checkpoint.save

    def save_and_die(checkpoint, path):
        save(checkpoint, path)
        if checkpoint.block_ns > checkpoint.history.origin_ns:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(progress, "SAVE_EVERY_S", -np.inf)
        patch.setattr(progress.Checkpoint, "save", save_and_die)
        sagnac.scan(model(), site, table)
    assert not table.exists()
    judged.clear()
    resumed = sagnac.scan(model(), site, table)
    assert len(judged) == 160 - 64
    pd.testing.assert_frame_equal(resumed, sagnac.scan(model(), site))


def test_a_part_of_a_dataset_keeps_its_places_and_times(tmp_path):
    save_parts(tmp_path / "site", (0, 30 * STEP))
    data = sagnac.import_data(tmp_path / "site", tmp_path / "d.zarr", whole=True)
    whole = sagnac.scan(model(), data).iloc[1:, :][["position_m", "channel", "start_time"]].reset_index(drop=True)
    parts = (
        sagnac.scan(model(), data.isel(channel=slice(24, 48), time=slice(10 * STEP, None))),
        sagnac.scan(model(), xr.open_zarr(tmp_path / "d.zarr", chunks=None).isel(channel=slice(24, 48))),
        sagnac.scan(model(), data, channels="24:48"),
        sagnac.scan(model(), tmp_path / "site", channels="24:48"),
    )
    for part in parts:
        pd.testing.assert_frame_equal(part[whole.columns], whole, atol=0.5)
    with pytest.raises(sagnac.SagnacError, match="24 of 48 channels"):
        sagnac.scan(model(), data.isel(channel=slice(24, 48)).load())


@pytest.mark.parametrize("clock", [True, False])
def test_the_table_is_a_log_from_which_import_cuts_its_events_across_files(tmp_path, clock):
    site, table, options = tmp_path / "site", tmp_path / "events.csv", {"timezone": "Asia/Tokyo"}
    if clock:
        save_parts(site, (0, 12 * STEP), (14 * STEP, 20 * STEP), (20 * STEP, 30 * STEP))
    else:
        site.mkdir()
        options = {"sample_rate_hz": 1000, "quantity": "phase"}
        for number, start in zip((8, 9, 10), range(0, 30, 10), strict=True):
            np.save(site / f"{number}.npy", DATA["otdr"].values[0, :, start * STEP :][:, : 10 * STEP])
    assert spans(sagnac.scan(model(), site, table, **options)) == FOUND[:2]
    table.write_text(table.read_text().replace("knock", "cut"))
    data = sagnac.import_data(site, events=table, segment_length=STEP, unlogged="skip", **options)
    assert data["label"].values.tolist() == ["dig"] * 6 + ["cut"] * 6
    first = int(data["start_channel"][-1])
    assert first in range(26, 31)
    np.testing.assert_array_equal(data["otdr"][-1, 0], DATA["otdr"][0, first, 22 * STEP : 23 * STEP])


def test_a_row_whose_seconds_were_corrected_and_whose_clock_was_not_is_refused(tmp_path):
    save_parts(site := tmp_path / "site", (0, 30 * STEP))
    events = sagnac.scan(model(), site)
    assert events["start_time"][0] == START + np.timedelta64(2 * STEP, "ms")
    events.loc[1, "end_s"] += 1
    events.to_csv(tmp_path / "events.csv", index=False)
    with pytest.raises(sagnac.SagnacError, match="line 3: its seconds and its clock times disagree"):
        sagnac.import_data(site, events=tmp_path / "events.csv")


def test_a_file_taken_out_of_the_quiet_record_no_longer_counts(tmp_path):
    save_parts(quiet := tmp_path / "quiet", (0, 4000), (30 * STEP, 50 * STEP))
    options = {"quiet": quiet, "alarms_per_hour": 1, "overwrite": True}
    data = record((1, 2, 4, 10), channels=48, steps=6)
    assert sagnac.scan(model(), data, tmp_path / "events.csv", **options).empty
    (quiet / f"{END}.h5").unlink()
    assert spans(sagnac.scan(model(), data, tmp_path / "events.csv", **options)) == [("dig", 2, 4)]


def test_files_without_a_clock_give_the_same_events_once_they_are_cut_into_segments(tmp_path):
    for number in range(3):
        np.save(tmp_path / f"{number}.npy", DATA["otdr"].values[0, :, number * 10 * STEP :][:, : 10 * STEP])
    data = sagnac.import_data(tmp_path, sample_rate_hz=1000, quantity="phase", segment_length=STEP // 8)
    assert spans(sagnac.scan(model(), data)) == FOUND[:2]
