from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sagnac import SagnacError, import_data
from sagnac.data import store
from sagnac.data.importers.reading import record
from tests.data.files import NOON, column, ramp, save, save_timed


@settings(max_examples=10)
@given(st.sets(st.integers(1, 59), max_size=4), st.integers(2, 120), st.integers(1, 4), st.integers(16, 999))
def test_segments_do_not_depend_on_where_files_or_reads_end(tmp_path_factory, borders, length, width, slab):
    folder = tmp_path_factory.mktemp("files")
    for start, stop in pairwise([0, *sorted(2 * border for border in borders), 120]):
        save_timed(folder / f"{-start}.npz", ramp(start, stop), start / 100)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record, "SLAB_BYTES", slab)
        dataset = import_data(folder, segment_length=length, segment_channels=width)
    corners = [(start, channel) for start in range(0, 121 - length, length) for channel in range(0, 5 - width, width)]
    assert np.array_equal(dataset["otdr"], [ramp(t, t + length)[c : c + width] for t, c in corners])
    assert np.array_equal(dataset["start_time"], [NOON + t * np.timedelta64(10, "ms") for t, _ in corners])
    assert column(dataset, "start_m") == [500 + 10 * c for _, c in corners]
    assert len(set(column(dataset, "recording"))) == 1


def test_no_segment_crosses_a_gap_and_a_long_gap_starts_a_recording(tmp_path):
    for name, start, stop in [("a", 0, 150), ("b", 151, 301), ("c", 5_000_000, 5_000_100)]:
        save_timed(tmp_path / f"{name}.npz", ramp(0, stop - start), start / 100)
    dataset = import_data(tmp_path)
    assert np.array_equal(dataset["otdr"], [ramp(0, 100)] * 3)
    assert column(dataset, "recording") == ["a.npz", "a.npz", "c.npz"]
    assert column(dataset, "day") == ["2024-03-05", "2024-03-05", "2024-03-06"]
    assert dataset.notes == ["100 samples in time are left over, too few at each end to fill a segment."]


def test_a_whole_record_is_one_segment_however_many_files_and_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CHUNK_BYTES", 40_000)
    monkeypatch.setattr(record, "SLAB_BYTES", 30_000)
    for start in (0, 250):
        save_timed(tmp_path / f"{start}.npz", ramp(start, start + 250, channels=130), start / 100)
    dataset = import_data(tmp_path, whole=True)
    assert np.array_equal(dataset["otdr"], [ramp(0, 500, channels=130)])
    assert dataset["otdr"].encoding["chunks"] == (1, 128, 78)


def test_a_long_file_is_read_in_slabs_to_the_same_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "SLAB_BYTES", 16 * 37)
    for name, samples in {"a.npy": ramp(0, 300), "b.h5": ramp(0, 300).T}.items():
        save(tmp_path / name, samples)
    dataset = import_data(tmp_path, sample_rate_hz=100)
    assert np.array_equal(dataset["otdr"], [ramp(start, start + 100) for start in (0, 100, 200)] * 2)
    assert column(dataset, "recording") == ["a.npy"] * 3 + ["b.h5"] * 3


def test_a_rate_that_contradicts_the_files_clocks_is_refused(tmp_path):
    with pytest.raises(SagnacError, match="clocks run at 100 Hz"):
        import_data(save_timed(tmp_path / "a.npz", ramp(0, 100), 0), sample_rate_hz=200)


def test_a_segment_has_its_place_in_its_file_and_a_guessed_recording_is_marked(tmp_path):
    output = tmp_path / "d.zarr"
    whole = import_data(save(tmp_path / "whole.npy", ramp(0, 100, 2)), output, sample_rate_hz=100)
    assert not {"start_sample", "start_channel", "recording_guessed"} & set(whole.variables)
    cut = save(tmp_path / "cut.npy", ramp(100, 300))
    dataset = import_data(cut, output, sample_rate_hz=100, segment_channels=2, append=True)
    assert column(dataset, "start_sample") == [-1, 0, 0, 100, 100]
    assert column(dataset, "start_channel") == [-1, 0, 2, 0, 2]
    assert column(dataset, "recording_guessed") == [False, True, True, True, True]
    for start in (0, 150):
        save_timed(tmp_path / "timed" / f"{start}.npz", ramp(start, start + 150), start / 100)
    timed = import_data(tmp_path / "timed")
    assert column(timed, "start_sample") == [0, 100, 50] and "recording_guessed" not in timed
