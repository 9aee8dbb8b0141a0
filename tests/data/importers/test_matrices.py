import numpy as np
import pandas as pd
import pytest

from sagnac import SagnacError, import_data
from tests.data.files import NOON, class_folders, column, noise, write_text

SAMPLES = np.round(np.random.default_rng(0).normal(size=(40, 3)) * 30, 2)
TABLE = pd.DataFrame(SAMPLES)
PLAIN = TABLE.to_csv(index=False, header=False)
NAMED = TABLE.add_prefix("ch")
SAVED = {
    "plain": PLAIN,
    "pandas": TABLE.to_csv(),
    "numbered header": TABLE.to_csv(index=False),
    "named": NAMED.to_csv(index=False),
    "excel": "\ufeffTrial 3;;\r\n;;\r\n"
    + NAMED.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    + ";;",
    "spaces": "# a b c\n" + "".join(f"  {a:9.2f} {b:9.2f} {c:9.2f}\n" for a, b, c in SAMPLES),
    "trailing tabs": PLAIN.replace(",", "\t").replace("\n", "\t\n"),
    "quoted": NAMED.to_csv(index=False, quoting=1).replace("-", "−"),
    "shuffled": NAMED[["ch2", "ch0", "ch1"]].assign(remark="checked").to_csv(index=False),
    "channels in rows": TABLE.T.to_csv(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_matrix_gives_the_same_samples_however_it_was_saved(tmp_path, form):
    dataset = import_data(write_text(tmp_path / "a.txt", SAVED[form]))
    assert np.array_equal(dataset["otdr"], [SAMPLES.T]) and dataset.sample_rate_hz is None


@pytest.mark.parametrize("samples", [SAMPLES[:, :1], noise(shape=(40, 4)), np.arange(160).reshape(40, 4)])
def test_no_row_or_column_of_samples_is_taken_for_an_axis(tmp_path, samples):
    text = pd.DataFrame(samples).to_csv(index=False, header=False, sep=";", decimal=",")
    assert np.array_equal(import_data(write_text(tmp_path / "a.csv", text))["otdr"], [samples.T])


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("Time (ms)", 50 * np.arange(40)),
        ("t", np.arange(40) / 20),
        ("Zeit", np.arange(40) / 20),
        ("time,a,b,c\nms", 50 * np.arange(40)),
        (None, np.arange(40) / 20),
        ("timestamp", NOON + np.timedelta64(50, "ms") * np.arange(40)),
    ],
)
def test_a_column_of_times_gives_the_rate_and_is_no_channel(tmp_path, name, times):
    text = NAMED.set_axis(pd.Index(times, name=name)).to_csv(header=name is not None).replace('"', "")
    dataset = import_data(write_text(tmp_path / "a.csv", text))
    assert np.array_equal(dataset["otdr"], [SAMPLES[:20].T, SAMPLES[20:].T]) and dataset.sample_rate_hz == 20
    assert set(column(dataset, "day")) == {"2024-03-05" if name == "timestamp" else ""}


def test_an_empty_cell_is_a_missing_sample(tmp_path):
    holed = TABLE.mask(TABLE > 40)
    dataset = import_data(write_text(tmp_path / "a.csv", holed.to_csv(index=False, header=False)))
    assert holed.isna().any(axis=None) and np.array_equal(dataset["otdr"], [holed.T], equal_nan=True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PLAIN + "1.5,2", "line 41 has 2 values.*truncated"),
        (PLAIN + "1.5,2,over\n" + PLAIN, "line 41 holds 'over'"),
        ("#DIV/0!,2,3\n" + PLAIN, "line 1 holds '#DIV/0!'"),
        ("1.200;900\n800;1.350\n" * 20, "thousands or decimals"),
        (NAMED.assign(label=1).to_csv(index=False), "label is not a channel"),
    ],
)
def test_an_unclear_matrix_is_refused_with_its_line(tmp_path, text, words):
    with pytest.raises(SagnacError, match=words):
        import_data(write_text(tmp_path / "a.csv", text))


def test_tables_beside_recordings_are_not_taken_for_more_of_them(tmp_path):
    class_folders(tmp_path, files=1)
    for name in ("positions.csv", "dig/take0.txt"):
        write_text(tmp_path / name, PLAIN)
    write_text(tmp_path / "dig" / "README.txt", "Recorded in 2024 beside the fence.")
    np.savetxt(tmp_path / "walk" / "take2.csv", noise(5), "%d", ",")
    dataset = import_data(tmp_path)
    assert column(dataset, "source")[-1] == "walk/take2.csv" and np.array_equal(dataset["otdr"][-1].T, noise(5))
    assert dataset.sizes["segment"] == 3 and "positions.csv" in dataset.notes[0]
