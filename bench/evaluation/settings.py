"""Everything that decides a benchmark's numbers, apart from its data."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import Field, NonNegativeInt

from sagnac.bench.evaluation.fine_tuning import Parent, open_parent
from sagnac.bench.evaluation.splits import SplitKind
from sagnac.bench.routes.interface import AutoSettings, Imbalance, SvmSettings
from sagnac.bench.routes.networks.settings import TrainingSettings
from sagnac.bench.routes.registry import BUILT_IN, RouteChoice
from sagnac.bench.signals.sensors import Inputs
from sagnac.bench.signals.settings import AlignmentSettings, FeatureSettings, PreprocessSettings
from sagnac.errors import SagnacError
from sagnac.settings import Settings, merge, read_toml, resolve


class BenchSettings(Settings):
    routes: tuple[str, ...] | None = Field(
        default=None, min_length=1, description="unset: every route that can take the data"
    )
    inputs: Inputs | None = Field(
        default=None, description="otdr, sagnac or hybrid; unset: hybrid if there is a Sagnac channel"
    )
    branch_a: tuple[NonNegativeInt, ...] | None = Field(
        default=None, min_length=1, description="φ-OTDR channels of branch A, from 0"
    )
    branch_b: tuple[NonNegativeInt, ...] | None = Field(
        default=None, min_length=1, description="unset: the other channels"
    )
    split: SplitKind = Field(default="recording", description="recording, day, given or segment")
    split_seed: int = Field(default=0, ge=0, le=2**31 - 2, description="fixes the split")
    folds: int | None = Field(default=None, ge=2, le=1000, description="test every group once; unset: one 80:20 split")
    test_on: str | None = Field(default=None, description="path of another dataset to test on")
    seeds: int = Field(default=1, ge=1, le=1000, description="how many times each route is trained")
    imbalance: Imbalance = Field(
        default="plain", description="plain, class-weights, balanced-sampling, focal-loss or logit-adjustment"
    )
    nar: float = Field(default=0.01, gt=0, lt=1, description="the NAR at which misses are compared")
    preprocess: PreprocessSettings = PreprocessSettings()
    features: FeatureSettings = FeatureSettings()
    alignment: AlignmentSettings = AlignmentSettings()
    svm: SvmSettings = SvmSettings()
    auto: AutoSettings = AutoSettings()
    training: TrainingSettings = TrainingSettings()

    def repeats(self, seeded: bool) -> int:
        """How many trials a route gets on one fold."""
        return self.seeds

    @property
    def parent(self) -> Parent | None:
        """The saved network that training starts from."""
        return None if self.training.start_from is None else open_parent(self.training.start_from)

    def routes_or(self, given: RouteChoice | None) -> RouteChoice | None:
        """The routes that were given, else those of the settings, else the one that `parent` is."""
        if given is not None or self.routes is not None or self.parent is None:
            return self.routes if given is None else given
        if self.parent.route is None:
            raise SagnacError(f"--start-from {self.parent.name}: it is a network of your own; name its route too")
        return [self.parent.route]

    def with_routes(self, routes: Iterable[str]) -> Self:
        """With those of the `routes` that a name is enough to find again."""
        return self.model_copy(
            update={"routes": tuple(name for name in routes if name in BUILT_IN or ":" in name) or None}
        )


B = TypeVar("B", bound=BenchSettings)


def starting_from(start_from: str | Path | None, settings: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """`settings` with the network to start from, by its full path so that `settings.toml` finds it from any folder."""
    if start_from is None:
        return settings
    source = start_from if start_from == "pretrained" else str(Path(start_from).expanduser().resolve())
    return merge(merge({}, settings), {"training.start_from": source})


def load_settings(model: type[B], config: str | Path | None, settings: Mapping[str, Any] | None, **options: Any) -> B:
    """The file `config`, under the dotted keys of `settings`, under the `options` that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    base = {} if config is None else read_toml(config)
    return resolve(model, base, merge(merge({}, settings), given), str(config or "settings"))
