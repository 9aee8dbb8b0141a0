"""Whether data can stand beside other data, or go to a model trained on it, and the conversion that it needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Shaped
from xarray.backends import BackendArray
from xarray.core import indexing

from sagnac.bench.signals.sensors import Inputs
from sagnac.data import units
from sagnac.data.band import band_hz, some_rows
from sagnac.data.schema import MISSING_ABOVE, UNKNOWN, Header, describe
from sagnac.errors import SagnacError
from sagnac.physics.fibre import phase_per_elongation_rad_m
from sagnac.settings import Settings

WAVELENGTH_M, GROUP_INDEX = 1550e-9, 1.4682
"""What is assumed between phase and strain, since files seldom state them."""
BASE_UNITS = {"phase": "rad", "strain": "m/m", "strain_rate": "1/s"}
SAME_SPACING_WITHIN = 0.05


class Acquisition(Settings):
    """What a model's raw segments are. Models of formats 1 to 3 state nothing after `n_samples`."""

    quantity: str
    units: str
    sample_rate_hz: float | None
    n_channels: int
    n_samples: int
    channel_spacing_m: float | None = None
    gauge_length_m: float | None = None
    band_hz: float | None = None
    """Where the data's spectrum ends."""
    datasets: tuple[str, ...] = ()
    """The names of the training data, for messages."""

    @classmethod
    def of(cls, dataset: xr.Dataset, names: Sequence[str] = ()) -> "Acquisition":
        header = describe(dataset)
        stated = {name: getattr(header, name) for name in cls.model_fields if hasattr(header, name)}
        return cls(**stated, band_hz=band_hz(some_rows(dataset), header.sample_rate_hz), datasets=tuple(names))


class Unstated(SagnacError):
    """Data that would fit if it stated more. `options` are import's, with values that would let it pass."""

    def __init__(self, cause: str, options: Mapping[str, Any], flag: str) -> None:
        super().__init__(f"{cause}; import it again with {flag}")
        self.cause, self.options, self.flag = cause, options, flag

    def __reduce__(self) -> tuple[Any, ...]:
        return Unstated, (self.cause, self.options, self.flag)


@dataclass(frozen=True)
class Conversion:
    """A factor, after a first difference in time (`order` 1) or a running sum (-1)."""

    factor: float = 1.0
    order: int = 0
    note: str = ""

    def __call__(self, x: Shaped[np.ndarray, "*rows time"]) -> Shaped[np.ndarray, "*rows time"]:
        """Missing samples stay missing, and a constant channel stays constant."""
        if (self.factor, self.order) == (1, 0):
            return x
        x = x.astype(np.result_type(x.dtype, np.float32), copy=False)
        missing = None
        if not (x.min() > -MISSING_ABOVE and x.max() < MISSING_ABOVE):
            from sagnac.bench.signals.conditioning import fill_gaps

            missing, x = ~(np.abs(x) < MISSING_ABOVE), fill_gaps(x)
        if self.order > 0:
            x = np.concatenate([x[..., 1:2] - x[..., :1], np.diff(x)], axis=-1)
        elif self.order < 0:
            x = x - x[..., :1]
            x = (x - x.mean(-1, keepdims=True)).cumsum(-1, dtype=np.float64).astype(x.dtype)
        x = x * self.factor
        return x if missing is None else np.where(missing, np.nan, x)


def check_signals(expected: Acquisition, inputs: Inputs, header: Header, name: str, against: str) -> Conversion:
    """What turns the data's φ-OTDR samples into the expected ones. Another rate passes, to be resampled."""
    if inputs.has_loop and not header.has_sagnac:
        raise SagnacError(f"{name}: it has no Sagnac channel, which {inputs} inputs need; train with --inputs otdr")
    if header.sample_rate_hz is None and expected.sample_rate_hz is not None:
        cause = f"{name}: its sample rate is unknown, and {against} has {expected.sample_rate_hz:g} Hz"
        raise Unstated(cause, {"sample_rate_hz": expected.sample_rate_hz}, "--sample-rate")
    if header.sample_rate_hz is not None and expected.sample_rate_hz is None:
        raise _unknown_there("sample rate", f"{header.sample_rate_hz:g} Hz", name, against, "--sample-rate")
    if not inputs.has_otdr:
        return Conversion()
    _check_quantity(expected, header, name, against)
    if header.quantity == expected.quantity:
        return _between_units(expected, header, name, against)
    return _between_quantities(expected, header, name, against)


def _unknown_there(what: str, value: str, name: str, against: str, flag: str) -> SagnacError:
    return SagnacError(
        f"{name}: its {what} is {value}, and that of {against} is unknown; "
        f"import the training data again with {flag}, and train on that"
    )


def _check_quantity(expected: Acquisition, header: Header, name: str, against: str) -> None:
    if header.quantity == expected.quantity or {header.quantity, expected.quantity} <= BASE_UNITS.keys():
        return
    if expected.quantity == UNKNOWN:
        raise _unknown_there("quantity", header.quantity, name, against, "--quantity")
    cause = f"{name}: its quantity is {header.quantity}, but {against} has {expected.quantity}"
    if header.quantity == UNKNOWN:
        raise Unstated(cause, {"quantity": expected.quantity}, "--quantity")
    raise SagnacError(
        f"{cause}, and only phase, strain and strain rate convert; train on data of its own quantity, "
        "which `sagnac simulate B --background SITE.zarr` makes from your recordings"
    )


def _between_units(expected: Acquisition, header: Header, name: str, against: str) -> Conversion:
    if (factor := units.conversion(header.units, expected.units)) is not None:
        return Conversion(factor, note=f"{name} is converted from {header.units} to {expected.units}." * (factor != 1))
    if header.quantity == "intensity" and UNKNOWN in (header.units, expected.units):
        return Conversion()  # light has only the scale of its detector, whatever that is called
    if header.quantity in BASE_UNITS:
        return _between_quantities(expected, header, name, against)
    if expected.units == UNKNOWN:
        raise _unknown_there("unit", header.units, name, against, "--units")
    cause = f"{name}: its unit is {header.units}, which does not convert to the {expected.units} of {against}"
    raise Unstated(cause, {"units": expected.units}, "--units")


def _between_quantities(expected: Acquisition, header: Header, name: str, against: str) -> Conversion:
    """By way of radians, strain or strain a second."""
    # Phase in floating point is in radians unless it says otherwise. Integers are counts of something.
    is_radians = header.quantity == "phase" and header.units == UNKNOWN and np.dtype(header.dtype).kind == "f"
    given = "rad" if is_radians else header.units
    wanted = "rad" if (expected.quantity, expected.units) == ("phase", UNKNOWN) else expected.units
    base = BASE_UNITS[header.quantity]
    if (factor := units.conversion(given, base)) is None:
        fault = "unknown" if given == UNKNOWN else f"{given}, which does not convert to {base}"
        raise Unstated(f"{name}: its unit is {fault}, and {against} has {wanted}", {"units": base}, "--units")
    if (scale := units.conversion(BASE_UNITS[expected.quantity], wanted)) is None:
        raise _unknown_there("unit", given, name, against, "--units")
    note = f"{name} is converted from {header.quantity} in {given} to {expected.quantity} in {wanted}"
    if (header.quantity == "phase") != (expected.quantity == "phase"):
        # Phase is what the instrument that measures it would show, so that instrument's gauge counts.
        gauge_m = header.gauge_length_m
        if expected.quantity == "phase":
            gauge_m = expected.gauge_length_m or gauge_m
        if gauge_m is None:
            cause = f"{name}: its {header.quantity} converts to the {expected.quantity} of {against} only by a gauge "
            raise Unstated(f"{cause}length, which is unknown", {"gauge_length_m": 10.0}, "--gauge-length")
        rad = phase_per_elongation_rad_m(WAVELENGTH_M, GROUP_INDEX) * gauge_m
        factor *= rad if expected.quantity == "phase" else 1 / rad
        note += f", for a gauge of {gauge_m:g} m and light of {WAVELENGTH_M * 1e9:g} nm"
    if order := (expected.quantity == "strain_rate") - (header.quantity == "strain_rate"):
        if header.sample_rate_hz is None:
            raise SagnacError(
                f"{name}: its {header.quantity} converts to the {expected.quantity} of {against} only at a known "
                "rate; import both again with --sample-rate"
            )
        factor *= header.sample_rate_hz**order
    if (factor * scale, order) == (1, 0):
        return Conversion(note=f"The phase of {name} has no unit, and is taken to be in radians." * is_radians)
    return Conversion(factor * scale, order, f"{note}.")


def cautions(expected: Acquisition, kept_hz: float, header: Header, rows: np.ndarray, name: str) -> list[str]:
    """What differs and cannot be converted. `rows` are some of the data; the front end keeps up to `kept_hz`."""
    found, own_m, trained_m = [], header.channel_spacing_m, expected.channel_spacing_m
    if trained_m and expected.n_channels > 1 and not math.isclose(own_m or 0, trained_m, rel_tol=SAME_SPACING_WITHIN):
        found.append(
            f"The channel spacing of {name} is {f'{own_m:g} m' if own_m else 'unknown'}, and that of the training "
            f"data {trained_m:g} m. At another spacing events span other numbers of channels, and may be misjudged."
        )
    if expected.sample_rate_hz and (own_hz := band_hz(rows, header.sample_rate_hz)):
        needed_hz = min(kept_hz, expected.band_hz or expected.sample_rate_hz / 2)
        if own_hz < 0.85 * needed_hz:
            found.append(
                f"{name} holds nothing above {own_hz:.0f} Hz, and the band of the training data reaches "
                f"{needed_hz:.0f} Hz. Events may be missed or misjudged; train with "
                f"--set preprocess.band_hz={0.8 * own_hz:.0f} on data that both hold."
            )
    return found


def conform(
    dataset: xr.Dataset, name: str, expected: Acquisition, inputs: Inputs, kept_hz: float, against: str
) -> tuple[xr.Dataset, list[str]]:
    """`dataset` in the expected quantity and unit, converted as it is read, and what its user must know."""
    header = describe(dataset)
    conversion = check_signals(expected, inputs, header, name, against)
    notes = [conversion.note] if conversion.note else []
    if inputs.has_otdr:
        notes += cautions(expected, kept_hz, header, some_rows(dataset), name)
    if (conversion.factor, conversion.order) != (1, 0):
        otdr = dataset["otdr"].variable
        attrs = otdr.attrs | {"quantity": expected.quantity, "units": expected.units}
        lazy = indexing.LazilyIndexedArray(_Converted(otdr, conversion))
        dataset = dataset.assign(otdr=xr.Variable(otdr.dims, lazy, attrs, otdr.encoding))
    return dataset, notes


class _Converted(BackendArray):
    def __init__(self, otdr: xr.Variable, conversion: Conversion) -> None:
        self.otdr, self.conversion = otdr, conversion
        self.shape, self.dtype = otdr.shape, np.result_type(otdr.dtype, np.float32)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        return self.conversion(self.otdr[key[:2]].values)[..., key[2]]


def check_shape(expected: Acquisition, header: Header, name: str, against: str, any_channels: bool) -> None:
    """Refuse segments of another width or duration: cropping them could cut their event away."""
    if header.n_channels != expected.n_channels and not any_channels:
        raise SagnacError(
            f"{name}: it has {header.n_channels} channels, but {against} has {expected.n_channels}; "
            "import the same number of channels, or slide a model along the fibre with `sagnac scan`"
        )
    needed = samples_needed(expected, header)
    if not needed <= header.n_samples < needed + max(needed // expected.n_samples, 1):
        raise SagnacError(
            f"{name}: its segments have {header.n_samples} samples, but {against} needs "
            f"{needed} at that rate; import it with --segment-length {needed}, "
            "or slide a model along it with `sagnac scan`"
        )


def samples_needed(expected: Acquisition, header: Header) -> int:
    """How many samples at the data's rate last as long as an expected segment."""
    if header.sample_rate_hz is None or expected.sample_rate_hz is None:
        return expected.n_samples
    return math.ceil(expected.n_samples * header.sample_rate_hz / expected.sample_rate_hz - 1e-6)
