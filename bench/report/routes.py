"""What each built-in route is, in a line."""

from sagnac.bench.report.words import Record
from sagnac.bench.routes.registry import BUILT_IN

_DESCRIPTIONS = {
    "stft-svm": "SVM on STFT band energies",
    "mpe-zcr-svm": "SVM on permutation entropy and zero-crossing rate",
    "fusion-psvm": "Probabilistic SVM on all four feature families",
    "cnn": "One CNN on all channels",
    "cnn-a": "CNN on branch A alone",
    "cnn-b": "CNN on branch B alone",
    "fusion-cnn": "A CNN encoder for each branch, then their interaction",
    "cao-svm": "SVM of Cao et al., on 32 statistics a channel",
    "cao-cnn": "CNN of Cao et al., on the segment as an image",
    "robust-net": "One small network shared by all channels, pooled by attention",
}


def describe_route(name: str) -> str:
    return _DESCRIPTIONS.get(name, "The user's own")


def cao_routes(record: Record) -> list[str]:
    """The run's routes that skip the shared preprocessing."""
    return [name for name in record["routes"] if name in BUILT_IN and name.startswith("cao-")]
