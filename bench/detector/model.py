"""A trained route with all that it needs to label raw segments, saved as JSON and plain arrays."""

import json
import logging
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from sagnac.bench.detector.compatibility import Acquisition
from sagnac.bench.routes.interface import Route, Storable, Task
from sagnac.bench.routes.registry import BUILT_IN
from sagnac.bench.signals.frontend import FrontEnd
from sagnac.errors import SagnacError
from sagnac.settings import Settings

log = logging.getLogger("sagnac")

FORMAT_VERSION = 2
BATCH = 256
_SCORES = "validation_background_scores"


def alarm_scores(probabilities: np.ndarray, background: int) -> np.ndarray:
    """The probability of any threat. Summed rather than taken from 1, which would round small values away."""
    return np.delete(probabilities, background, axis=-1).sum(-1, dtype=np.float64)


def alarm_threshold(background_scores: np.ndarray, nar: float) -> float:
    """The lowest threshold that at most a share `nar` of these background segments' alarm scores exceed."""
    allowed = int(np.floor(nar * len(background_scores) + 1e-9))
    return float(np.sort(background_scores)[::-1][allowed]) if allowed < len(background_scores) else -np.inf


def decide(probabilities: np.ndarray, background: int | None = None, threshold: float | None = None) -> np.ndarray:
    """The likeliest class; with a threshold, the likeliest threat above it and background otherwise."""
    if threshold is None or background is None:
        return probabilities.argmax(-1)
    threats = np.where(np.arange(probabilities.shape[-1]) == background, -1.0, probabilities)
    return np.where(alarm_scores(probabilities, background) > threshold, threats.argmax(-1), background)


class ModelCard(Settings):
    """The content of `model.json`."""

    format_version: int = FORMAT_VERSION
    route: str
    acquisition: Acquisition
    front_end: FrontEnd
    task: Task
    dead_channels: tuple[int, ...] = ()
    """Channels that were often dead in training, so that the route has learnt to do without them."""


@dataclass
class Model:
    card: ModelCard
    route: Route
    background_scores: np.ndarray
    """Alarm scores of the background segments in the validation data."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.task.classes

    @property
    def background(self) -> int | None:
        name = self.card.task.background_class
        return None if name is None else self.classes.index(name)

    def at_own_rate(
        self, otdr: np.ndarray, sagnac: np.ndarray | None, rate_hz: float | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Raw segments at `rate_hz`, resampled to the model's rate and length."""

        def fitted(x: np.ndarray) -> np.ndarray:
            return self.card.front_end.at_own_rate(x, rate_hz)[..., : self.card.acquisition.n_samples]

        return fitted(otdr), None if sagnac is None else fitted(sagnac)

    def can_judge(self, dead: np.ndarray) -> np.ndarray:
        """Which segments to trust, given their dead channels: a route that never met one may say anything."""
        if BUILT_IN[self.card.route].any_channels:
            return dead.mean(1) <= 0.5
        return (np.delete(dead, list(self.card.dead_channels), axis=1).sum(1) == 0) & (dead.mean(1) < 1)

    def inputs(self, otdr: np.ndarray, sagnac: np.ndarray | None = None) -> np.ndarray:
        """What the route takes, from raw segments at the model's rate."""
        views = self.card.front_end.compute(otdr, sagnac, self.route.takes)
        parts = [views[view] for view in self.route.takes]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def probabilities(self, otdr: np.ndarray, sagnac: np.ndarray | None = None) -> np.ndarray:
        """(segment, class), from raw segments at the model's rate."""
        return np.asarray(self.route.predict_proba(self.inputs(otdr, sagnac)))

    def threshold(self, nar: float | None) -> float | None:
        """The alarm threshold that gave this nuisance alarm rate on validation data."""
        if nar is None:
            return None
        if not 0 < nar < 1:
            raise SagnacError(f"--nar is {nar:g}; it must be a fraction between 0 and 1, such as 0.01")
        if not len(self.background_scores):
            raise SagnacError("--nar: this model had no background in its validation data; leave the option out")
        if nar * len(self.background_scores) < 1:
            log.warning(
                "The validation data had %d background segments, too few to resolve --nar %g: the threshold is their "
                "highest score, and the true rate may be higher than asked.",
                len(self.background_scores),
                nar,
            )
        return alarm_threshold(self.background_scores, nar)

    def save(self, folder: Path) -> None:
        assert isinstance(self.route, Storable)
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / "arrays.npz", allow_pickle=False, **self.route.state(), **{_SCORES: self.background_scores})
        (folder / "model.json").write_text(self.card.model_dump_json(indent=1), encoding="utf-8")


def open_model(source: Model | str | Path) -> Model:
    """Open a folder `RUN/models/ROUTE`. Nothing in it is executed."""
    if isinstance(source, Model):
        return source
    folder = Path(source).expanduser()
    if not (folder / "model.json").is_file():
        saved = sorted(
            str(card.parent) for pattern in ("*", "models/*") for card in folder.glob(f"{pattern}/model.json")
        )
        raise SagnacError(
            f"{folder}: not a saved model; give {' or '.join(saved) or 'RUN/models/ROUTE from `sagnac bench`'}"
        )
    try:
        fields = json.loads((folder / "model.json").read_bytes())
        if (version := fields["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise SagnacError(
                f"{folder}: its format version is {version}, and this sagnac reads up to {FORMAT_VERSION}; "
                "upgrade sagnac"
            )
        card = ModelCard.model_validate(fields | {"format_version": FORMAT_VERSION})
        with np.load(folder / "arrays.npz", allow_pickle=False) as stored:
            arrays = dict(stored) | (_unstated_in_version_1(card) if version == 1 else {})
        route, scores = BUILT_IN[card.route].build(card.task), arrays.pop(_SCORES)
        assert isinstance(route, Storable)
        route.load_state(arrays)
    except (OSError, EOFError, KeyError, ValueError, ValidationError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise SagnacError(f"{folder}: the model is damaged ({cause}); copy it again, or train it again") from None
    return Model(card, route, scores)


def _unstated_in_version_1(card: ModelCard) -> dict[str, np.ndarray]:
    """Only `robust-net` was trained on mended phase then."""
    fibre_phase = card.task.quantity == "phase" and card.task.inputs.has_otdr
    return {"mending": np.array(card.route == "robust-net" and fibre_phase)}
