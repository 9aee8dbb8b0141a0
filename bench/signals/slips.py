"""Taking out the whole turns by which an unwrapped phase slips in a fade."""

import numpy as np
from jaxtyping import Float

TURN_RAD = np.float32(2 * np.pi)
JUMP_RAD = 4.0
"""Over two samples. A slip moves a conditioned phase by more than this, and an ordinary event does not."""
WILDEST_RAD = 4.0
"""An rms step that unwrapping cannot produce, even from pure noise. Such a channel is not in radians."""
BLOCK = 32


def mend_slips(x: Float[np.ndarray, "segment channel time"], hybrid: bool) -> Float[np.ndarray, "segment channel time"]:
    """`x` with the slips taken out of its φ-OTDR channels. A channel without any keeps its values."""
    if x.shape[2] < BLOCK:
        return x
    gauges = x[:, : x.shape[1] - hybrid]
    wide = np.nonzero(np.ptp(gauges, axis=2) > JUMP_RAD)
    rows = x[wide]
    jumping = np.abs(rows[:, 2:] - rows[:, :-2]).max(axis=1) > JUMP_RAD
    if not jumping.any():
        return x
    suspects, rows = (wide[0][jumping], wide[1][jumping]), rows[jumping]
    mended = _unwrap_slowly(rows)
    better = (mended.var(axis=1) < rows.var(axis=1)) & (np.diff(rows).std(axis=1) < WILDEST_RAD)
    x = x.copy()
    x[suspects] = np.where(better[:, None], mended, rows)
    return x


def _unwrap_slowly(rows: Float[np.ndarray, "row time"]) -> Float[np.ndarray, "row time"]:
    """Put each sample within half a turn of its block's mean phasor, which has far less noise and so rarely slips."""
    starts = np.arange(0, rows.shape[1] - BLOCK + 1, BLOCK)
    cosine, sine = (np.add.reduceat(part(rows), starts, axis=1) for part in (np.cos, np.sin))
    guide = np.unwrap(np.arctan2(sine, cosine)).repeat(np.diff(starts, append=rows.shape[1]), axis=1)
    mended = rows - TURN_RAD * np.rint((rows - guide) / TURN_RAD)
    # Conditioning removed a line that was fitted to the slips too.
    ramp = np.linspace(-1, 1, rows.shape[1], dtype=np.float32)
    slope = (mended * ramp).sum(axis=1, keepdims=True) / (ramp**2).sum()
    return mended - mended.mean(axis=1, keepdims=True) - slope * ramp
