import numpy as np

from sagnac.physics.waves import fence_response


def test_a_fence_amplifies_its_mode_alone():
    np.testing.assert_allclose(abs(fence_response(np.array([0.1, 8, 500]), 8, 0.05, 4)), [1, 4, 1], rtol=1e-3)
