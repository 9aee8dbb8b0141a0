import jax
import numpy as np

from sagnac.bench.grouping.network import AnyGroupingCnn, joint_moments


def test_a_grouping_scores_as_its_mirror_image_and_unlike_another_even_on_five_samples():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 4, 5), np.float32)
    x[1, 2] = 0
    in_a = np.float32([[[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0]]] * 2)
    logits = np.asarray(jax.jit(AnyGroupingCnn(4, 5, 3, rng).__call__)(x, in_a))
    assert np.isfinite(logits).all()
    np.testing.assert_allclose(logits[:, 0], logits[:, 1], atol=1e-5)
    assert np.abs(logits[:, 0] - logits[:, 2]).max() > 1e-2


def test_joint_moments_show_a_product_only_to_a_branch_with_all_three_channels():
    first, second, other = np.random.default_rng(0).choice(np.float32([-1, 1]), (3, 100_000))
    x = np.stack([first, 5 * second + 2, first * second, other])[None]
    branches = np.float32([[[1, 1, 1, 0], [1, 1, 0, 1], [0, 0, 1, 0]]])
    moments = np.sinh(jax.jit(joint_moments)(x, np.float32([[1], [0.5], [-1], [1]]), branches))
    # The cube of a sum holds the product of three different terms 3! times.
    np.testing.assert_allclose(moments[0], [[0, 6 * 1 * 0.5 * -1], [0, 0], [0, 0]], atol=0.05)
