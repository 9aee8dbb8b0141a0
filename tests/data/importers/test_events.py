import numpy as np
import pytest

from sagnac import SagnacError, benchmark, import_data
from tests.data.files import NOON, column, ramp, save, save_timed, snapshot, write_text
from tests.synthetic import QUICK


def at(seconds):
    return str(NOON + np.timedelta64(round(seconds * 1000), "ms"))


def write_log(path, rows, header="start_time,end_time,label"):
    lines = [",".join([at(start), at(end), *map(str, rest)]) for start, end, *rest in rows]
    return write_text(path, "\n".join([header, *lines]))


def starts_and_labels(dataset):
    return list(zip((dataset["otdr"].values[:, 0, 0] // 100).tolist(), column(dataset, "label"), strict=True))


@pytest.fixture
def folder(tmp_path):
    """Twelve unbroken seconds at 100 Hz, in three files."""
    for start in (0, 400, 800):
        save_timed(tmp_path / "in" / f"{start}.npz", ramp(start, start + 400, channels=8), start / 100)
    return tmp_path / "in"


def test_unlogged_time_is_background_beyond_a_margin(folder, tmp_path):
    dataset = import_data(folder, events=write_log(tmp_path / "log.csv", [(3, 5.2, "dig"), (8.4, 8.6, "knock")]))
    quiet = [(start, "background") for start in (0, 100, 570, 950, 1050)]
    assert starts_and_labels(dataset) == sorted([*quiet, (300, "dig"), (400, "dig"), (800, "knock")])
    assert dataset.classes == ["background", "dig", "knock"] and dataset.background_class == "background"


def test_a_log_is_found_in_its_folder_and_finds_the_files_beside_it(folder):
    log = write_log(folder / "log.csv", [(3, 4, "dig")])
    for path in (folder, log):
        assert starts_and_labels(import_data(path, unlogged="skip")) == [(300, "dig")]


def test_a_log_with_background_rows_has_said_what_is_quiet(folder, tmp_path):
    log = write_log(tmp_path / "log.csv", [(3, 4, "dig"), (7, 8, "wind")])
    assert starts_and_labels(import_data(folder, events=log, background_class="wind")) == [(300, "dig"), (700, "wind")]


def test_background_comes_from_the_channels_of_the_nearest_event(folder, tmp_path):
    rows = [(2, 3, "dig", 500, 510), (9, 10, "walk", 550, 560)]
    dataset = import_data(folder, events=write_log(tmp_path / "log.csv", rows, "start,end,label,start_m,end_m"))
    assert column(dataset, "start_m") == [500] * 5 + [550] * 4
    assert (dataset["otdr"].values[:, :, 0] % 100).tolist() == [[0, 1]] * 5 + [[5, 6]] * 4


def test_a_skipped_row_does_not_become_background(folder, tmp_path):
    rows = [(0, 1, "dig", 500, 510), (2, 11, "walk", 9000, 9010)]
    log = write_log(tmp_path / "log.csv", rows, "start,end,label,start_m,end_m")
    assert starts_and_labels(import_data(folder, events=log, skip_bad=True)) == [(0, "dig")]


def test_a_log_in_local_time_is_refused_until_its_zone_is_given(folder, tmp_path):
    log = write_log(tmp_path / "log.csv", [(8 * 3600 + 3, 8 * 3600 + 4, "dig")])
    with pytest.raises(SagnacError, match=r"log\.csv, line 2: nothing was recorded then.*--timezone"):
        import_data(folder, events=log)
    assert (300, "dig") in starts_and_labels(import_data(folder, events=log, timezone="Asia/Shanghai"))


def test_an_event_across_a_gap_is_cut_there_and_stays_in_one_recording(folder, tmp_path):
    (folder / "400.npz").unlink()
    dataset = import_data(folder, events=write_log(tmp_path / "log.csv", [(2.5, 9, "dig")]), unlogged="skip")
    assert starts_and_labels(dataset) == [(250, "dig"), (800, "dig")]
    assert len(set(column(dataset, "recording"))) == 1


def test_files_and_a_log_reach_a_nuisance_alarm_rate_with_each_event_on_one_side(tmp_path):
    rate_hz, rng = 256, np.random.default_rng(0)
    samples = rng.standard_normal((4, 120 * rate_hz)).astype(np.float32)
    rows = [(start, start + 3, ("dig", "walk")[start // 10 % 2]) for start in range(3, 120, 10)]
    for start, end, label in rows:
        samples[:, start * rate_hz : end * rate_hz] += 3 * np.sin(np.arange(3 * rate_hz) * len(label) / 4)
    for start in range(0, 120, 30):
        save_timed(tmp_path / f"{start}.npz", samples[:, start * rate_hz : (start + 30) * rate_hz], start, rate_hz)
    dataset = import_data(write_log(tmp_path / "log.csv", rows))
    run = benchmark(dataset, routes=["stft-svm"], settings=QUICK, report=False)
    assert run.results[["accuracy", "nar"]].iloc[0].tolist() == [1, 0]
    parts = run.splits.set_index("segment")["part"].reindex(range(dataset.sizes["segment"]))
    event = (dataset["start_time"].values - NOON) // np.timedelta64(10, "s")
    is_event = dataset["label"].values != "background"
    assert parts[is_event].groupby(event[is_event]).nunique().max() == 1


def background_starts(dataset):
    return [start for start, label in starts_and_labels(dataset) if label == "background"]


@pytest.mark.parametrize(
    "text",
    [
        "start_utc,end_utc,label\n2024-03-05 12:00:03,2024-03-05 12:00:05,dig",
        "Start (UTC+2),End,label\n2024-03-05 14:00:03,2024-03-05 14:00:05,dig",
        "start,end,label\n2024-03-05 14:00:03 (UTC+02:00),2024-03-05 06:30:05 GMT-5:30,dig",
        "start,end,label,time zone\n2024-03-05 13:00:03,2024-03-05 13:00:05,dig,Europe/Berlin",
        "start,Duration (ms),label\n2024-03-05T12:00:03Z,2000,dig",
        "id,start_ms,end_ms,label\n# 1,3000,5000,dig",
        'start_s,end_s,label,notes\n3 s,5 s,dig,"two\nlines"',
    ],
)
def test_zones_and_units_are_read_wherever_a_log_states_them(folder, tmp_path, text):
    dataset = import_data(folder, events=write_text(tmp_path / "log.csv", text), timezone="Asia/Tokyo", unlogged="skip")
    assert starts_and_labels(dataset) == [(300, "dig"), (400, "dig")]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('start_s,end_s,label,notes\n1,2,dig,"big\n5,6,dig,\n8,9,dig,12"\n', "line 2: a quote opens"),
        ("1,2,dig\nstart_s,end_s,label\n5,6,dig", "line 1: it is a row above the header"),
        ("start,end,label\n2024-03-05 12:00,2024-03-05 12:00,dig", "has no seconds"),
        ("start,end,label\n2024-03-05 13:00:03 CST,2024-03-05 13:00:05 CST,dig", "several offsets"),
    ],
)
def test_a_log_that_would_lose_an_event_is_refused(folder, tmp_path, text, words):
    with pytest.raises(SagnacError, match=words):
        import_data(folder, events=write_text(tmp_path / "log.csv", text))


def test_no_background_is_taken_within_a_minute_of_times_without_seconds(tmp_path):
    record = save_timed(tmp_path / "a.npz", ramp(0, 3000), 0, rate_hz=10)
    log = write_text(tmp_path / "log.csv", "start,end,label\n2024-03-05 12:02,2024-03-05 12:03,dig")
    starts = background_starts(import_data(record, events=log))
    assert starts == [*range(0, 590, 10), *range(2405, 2990, 10)]


def test_a_row_that_runs_past_its_file_or_across_a_gap_leaves_no_background(tmp_path):
    for name, start in {"a": 0, "b": 450}.items():
        save_timed(tmp_path / "in" / f"{name}.npz", ramp(start, start + 400), start / 100)
    for row in (
        "path,start_s,end_s,label\na.npz,0,1,dig\na.npz,2,7,dig",
        f"path,start,end,label\na.npz,{at(0)},{at(7)},dig",
    ):
        dataset = import_data(tmp_path / "in", events=write_text(tmp_path / "log.csv", row), skip_bad=True)
        assert background_starts(dataset) == [750]


def test_a_file_without_a_clock_is_not_background_for_a_log_of_clock_times(folder, tmp_path):
    save(folder / "undated.npz", ramp(5000, 5400, channels=8), fs=100.0, dx=10.0)
    dataset = import_data(folder, events=write_log(tmp_path / "log.csv", [(3, 4, "dig")]))
    assert "undated.npz" not in column(dataset, "source") and any("undated.npz" in note for note in dataset.notes)


@pytest.mark.parametrize("is_timed", [True, False])
@pytest.mark.parametrize("second", ["3,5,dig\n8.2,10.2,walk", "8,10,walk"])
def test_appending_with_another_log_gives_no_samples_two_classes(tmp_path, is_timed, second):
    samples, output = ramp(0, 1200), tmp_path / "d.zarr"
    record = save_timed(tmp_path / "a.npz", samples, 0) if is_timed else save(tmp_path / "a.npz", samples, fs=100)
    import_data(record, output, events=write_text(tmp_path / "log.csv", "start_s,end_s,label\n3,5,dig"))
    before, log = snapshot(output), write_text(tmp_path / "log.csv", f"start_s,end_s,label\n{second}")
    with pytest.raises(SagnacError, match="--overwrite"):
        import_data(record, output, events=log, append=True)
    assert snapshot(output) == before
    other = save(tmp_path / "next" / "a.npz", -samples, fs=100, dx=10.0 * is_timed)
    assert "walk" in import_data(other, output, events=log, append=True).classes
