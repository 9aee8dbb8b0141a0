"""How often a fibre left to itself fades as deeply as a held fade."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sagnac.scenarios.seeds import complex_normal, generator

FIBRES = 100
STRETCHES = 300
"""On each fibre."""
STRETCH_CELLS = 30


def fade_rarity(polarization_length_m: float, length_m: float, depths_db: Sequence[float]) -> pd.DataFrame:
    """For each depth, how many stretches of `length_m` lose that much on average, at severity 1.

    Each fibre has its own birefringence, and its own oscillator in a random state.
    """
    import jax

    from sagnac.physics import polarization

    rng, cell_share = generator(0, "rarity"), length_m / STRETCH_CELLS / polarization_length_m
    turns, oscillators = complex_normal(rng, FIBRES, STRETCHES * STRETCH_CELLS, 2), complex_normal(rng, FIBRES, 1, 2)
    oscillators /= np.linalg.norm(oscillators, axis=2, keepdims=True)
    returned = polarization.round_trip(jax.vmap(polarization.forward_matrices, (0, None))(turns, cell_share))
    along = polarization.in_basis_of(jax.device_put(oscillators), returned)[..., 0]
    kept = np.square(np.abs(np.asarray(along))).reshape(-1, STRETCH_CELLS).mean(axis=1)
    deeper = [int((kept <= 10 ** (-depth_db / 10)).sum()) for depth_db in depths_db]
    return pd.DataFrame({"depth_db": np.array(depths_db, float), "stretches": len(kept), "as_deep": deeper})
