"""The published figures of the paper that this benchmark follows. They come from other data, and always say so."""

from collections.abc import Iterable

import pandas as pd

from sagnac.bench.evaluation.metrics import METRICS
from sagnac.bench.report.columns import BRANCH_COLUMNS, METRIC_NAMES, Column, number
from sagnac.bench.report.page import Page

TITLE = (
    "Sagnac-Assisted Enhanced φ-OTDR for Distributed Acoustic Sensing: A Standardized Benchmark and Engineering "
    "Evaluation Framework"
)
MARK = "Published, on other data"
CAUTION = "The published figures come from that paper's own recordings and split, so they are context and not a target."
CITED = "“Sagnac-Assisted Enhanced φ-OTDR for Distributed Acoustic Sensing”"
CLASSES = frozenset({"background", "dig", "knock", "water", "shake", "walk"})

_TABLE_2 = (  # our route, the paper's name, accuracy, macro-F1, NAR and FNR in percent, latency in ms
    ("stft-svm", "STFT + SVM", 41.25, 38.39, 36.25, 22.00, 0.0122),
    ("mpe-zcr-svm", "MPE + ZCR + SVM", 44.37, 43.35, 47.50, 10.75, 0.0127),
    ("fusion-psvm", "Fusion Features + PSVM", 56.46, 57.40, 32.50, 3.25, 0.0173),
    ("cnn-b", "Branch B CNN", 86.04, 85.89, 12.50, 0.00, 3.3474),
    ("fusion-cnn", "Fusion CNN", 89.79, 89.83, 5.00, 0.00, 12.7901),
)
REPRESENTATIVES = ("mpe-zcr-svm", "fusion-psvm", "cnn-b", "fusion-cnn")
"""The route that stands for each family in Table 3, which repeats their rows of Table 2."""

_TABLE_4 = (  # rank, branch A, branch B, accuracy, macro-F1, NAR and FNR in percent
    (1, "1 7 8 9 10 11", "0 2 3 4 5 6", 78.75, 77.46, 0.00, 2.00),
    (2, "2 3 4 5 8 9", "0 1 6 7 10 11", 75.83, 73.40, 0.00, 0.00),
    (3, "0 3 4 5 6 11", "1 2 7 8 9 10", 65.83, 61.32, 0.00, 7.50),
    (4, "0 1 2 6 7 8", "3 4 5 9 10 11", 61.67, 53.72, 0.00, 2.00),
    (5, "0 1 2 3 4 5", "6 7 8 9 10 11", 51.25, 48.22, 0.00, 44.50),
)
_SCORES = [f"paper_{metric}" for metric in METRICS]


def applies(classes: Iterable[str]) -> bool:
    """Whether these are the paper's six classes. Beside any others, its figures would mislead."""
    return sorted(name.casefold() for name in classes) == sorted(CLASSES)


def table_2() -> pd.DataFrame:
    """`route`, `paper_name`, `paper_METRIC` as fractions, and `paper_latency_ms`."""
    return _fractions(pd.DataFrame(_TABLE_2, columns=["route", "paper_name", *_SCORES, "paper_latency_ms"]))


def table_4() -> pd.DataFrame:
    """`paper_rank`, `branch_a`, `branch_b` (as in groupings.csv) and `paper_METRIC` as fractions."""
    return _fractions(pd.DataFrame(_TABLE_4, columns=["paper_rank", "branch_a", "branch_b", *_SCORES]))


def paper_columns() -> list[Column]:
    """The four published scores, under a heading that marks them."""
    return [number(f"paper_{name}", f"{METRIC_NAMES[name]} (%)", ".2f", MARK, scale=100) for name in METRICS]


def add_table_4(page: Page) -> None:
    """The paper's groupings with its figures alone."""
    columns = [number("paper_rank", "Rank"), *BRANCH_COLUMNS, *paper_columns()]
    caption = f"Table 4 of {CITED}, as published: five ways to halve its 12 channels."
    page.table("paper_table_4", table_4(), columns, caption, origin="", routes=())


def _fractions(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: (table[name] / 100).round(4) for name in _SCORES})
