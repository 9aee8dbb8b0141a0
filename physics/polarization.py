"""Jones calculus of the round trip.

A lossless Jones matrix [[a, -b*], [b, a*]] is held as its first column (a, b), so matrices and states share a shape.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Complex, Float

Jones = Complex[Array, "... 2"]
Scalar = Float[Array, ""] | float


def apply(matrix: Jones, state: Jones) -> Jones:
    """`matrix` times a state, or times another matrix."""
    a, b, x, y = matrix[..., 0], matrix[..., 1], state[..., 0], state[..., 1]
    return jnp.stack([a * x - b.conj() * y, b * x + a.conj() * y], axis=-1)


def rotation(axis: Float[Array, "3"], angle_rad: Float[Array, " time"]) -> Jones:
    """Rotations of the Poincaré sphere about a unit `axis`."""
    cosine, sine = jnp.cos(angle_rad / 2), jnp.sin(angle_rad / 2)
    return jnp.stack([cosine - 1j * sine * axis[0], sine * (axis[2] - 1j * axis[1])], axis=-1)


@jax.jit
def forward_matrices(draws: Complex[Array, "cell 2"], cell_share: Scalar) -> Jones:
    """The matrix U from the fibre's start to each cell: a random walk from a uniformly random start.

    `draws` are Gaussian, of variance 1 in each part. `cell_share` is a cell's length over the distance in which the
    state loses its correlation.
    """

    def step(matrix: Array, turn: Array) -> tuple[Array, Array]:
        matrix = _unit(apply(turn, matrix))
        return matrix, matrix

    turns = (draws[1:] * jnp.sqrt(cell_share) / 2).at[:, 0].add(1)
    first = _unit(draws[0])
    return jnp.concatenate([first[None], lax.scan(step, first, turns)[1]])


def round_trip(forward: Jones) -> Jones:
    """The state U^T U (1, 0) in which light comes back. Reciprocity makes the way back the transpose."""
    return apply(jnp.stack([forward[..., 0], -forward[..., 1].conj()], axis=-1), forward)


def in_basis_of(oscillator: Jones, state: Jones) -> Jones:
    """The parts of `state` along the local oscillator and across it."""
    return apply(jnp.stack([oscillator[..., 0].conj(), -oscillator[..., 1]], axis=-1), state)


def fade(state: Jones, severity: Scalar, held: Bool[Array, "..."], depth_db: Scalar) -> Jones:
    """Scale each state's angle from the oscillator by `severity`, and where `held`, set it to lose `depth_db`."""
    size = jnp.abs(state)
    mismatch_rad = severity * jnp.arctan2(size[..., 1], size[..., 0])
    kept = 10 ** (-depth_db / 10)
    along = jnp.where(held, kept**0.5, jnp.abs(jnp.cos(mismatch_rad)))
    across = jnp.where(held, jnp.maximum(1 - kept, 1e-12) ** 0.5, jnp.sin(mismatch_rad))
    phases = jnp.where(size > 0, state / size, 1)
    return phases * jnp.stack([along, across], axis=-1)


def _unit(state: Complex[Array, "2"]) -> Complex[Array, "2"]:
    return state * lax.rsqrt(jnp.sum(state.real**2 + state.imag**2))
