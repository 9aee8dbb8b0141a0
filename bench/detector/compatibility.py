"""Whether data can stand beside other data, or go to a model trained on it."""

import math

from sagnac.bench.signals.sensors import Inputs
from sagnac.data.schema import UNKNOWN, Header
from sagnac.errors import SagnacError
from sagnac.settings import Settings


class Acquisition(Settings):
    """What a model's raw segments are."""

    quantity: str
    units: str
    sample_rate_hz: float | None
    n_channels: int
    n_samples: int

    @classmethod
    def of(cls, header: Header) -> "Acquisition":
        return cls(**{name: getattr(header, name) for name in cls.model_fields})


def check_signals(expected: Acquisition, inputs: Inputs, header: Header, name: str, against: str) -> None:
    """Refuse another quantity, unit or sensor. Another rate passes, to be resampled."""
    if inputs.has_loop and not header.has_sagnac:
        raise SagnacError(f"{name}: it has no Sagnac channel, which {inputs} inputs need; benchmark with --inputs otdr")
    if inputs.has_otdr:
        if header.quantity != expected.quantity:
            remedy = (
                "import the data whose quantity is unknown again with --quantity"
                if UNKNOWN in (header.quantity, expected.quantity)
                else "use data of one quantity (`sagnac calibrate` makes a simulation match recordings)"
            )
            raise SagnacError(
                f"{name}: its quantity is {header.quantity}, but {against} has {expected.quantity}; {remedy}"
            )
        if header.units != expected.units and UNKNOWN not in (header.units, expected.units):
            raise SagnacError(
                f"{name}: its unit is {header.units}, but {against} has {expected.units}; convert one of them"
            )
    if (header.sample_rate_hz is None) != (expected.sample_rate_hz is None):
        lacking = name if header.sample_rate_hz is None else against
        raise SagnacError(
            f"{name} and {against}: the sample rate of {lacking} is unknown; import that data again with --sample-rate"
        )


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
