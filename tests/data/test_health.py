import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sagnac import from_arrays
from sagnac.data import store
from sagnac.data.summary import check_health

SAMPLES = arrays(np.float32, (3, 3, 12), elements=st.sampled_from([0, 1, np.nan, np.inf, 2.0**122]))


@given(SAMPLES, st.sampled_from([16, 100, 200, 4000]))
def test_counts_equal_a_plain_loop_however_the_blocks_fall(samples, chunk_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "CHUNK_BYTES", chunk_bytes)
        health = check_health(from_arrays(samples[:, :2], sagnac=samples[:, 2]), most_bytes=1 << 20)
    samples = np.where(samples > 1, np.nan, samples)  # a fill value, as large as netCDF's
    dead = [sum(len(set(row[np.isfinite(row)])) < 2 for row in samples[:, channel]) for channel in range(3)]
    assert health["dead_channels"] == {name: n for name, n in zip(["0", "1", "sagnac"], dead, strict=True) if n}
    assert health["non_finite_samples"] == (~np.isfinite(samples)).sum()
    assert health["first_non_finite_segments"] == [n for n in range(3) if not np.isfinite(samples[n]).all()]
