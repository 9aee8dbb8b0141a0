import csv

import pandas as pd

from sagnac.tables import read_csv, write_csv

NAMES = ["<b>x</b>", "=1+1", "50%_$a$", "NA", "001", "-2", "@a", "'=1", "'plain", "a,b", "风炮", ""]


def test_names_come_back_as_they_were_written(tmp_path):
    write_csv(pd.DataFrame({"label": NAMES, "=score": -0.1}), tmp_path / "t.csv")
    table = read_csv(tmp_path / "t.csv")
    assert table["label"].tolist() == NAMES
    assert (table["=score"] == -0.1).all()


def test_no_text_cell_starts_like_a_formula(tmp_path):
    write_csv(pd.DataFrame({"=label": NAMES}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(tuple("=+-@"))]
