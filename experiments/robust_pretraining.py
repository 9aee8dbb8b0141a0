"""Pre-train `robust-net` on the simulator alone: `python -m experiments.robust_pretraining FOLDER [--approach NAME]`.

It draws instruments, grounds and sources at random, simulates them into FOLDER, and saves the network as
FOLDER/APPROACH, for `--start-from`. `sources` learns to name each source. `contrast` uses no labels: it learns to
match two excerpts of one recording.
"""

import argparse
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from scipy.signal import detrend

import sagnac
from sagnac.bench.detector.compatibility import Acquisition
from sagnac.bench.detector.model import Model, ModelCard
from sagnac.bench.routes.interface import Task
from sagnac.bench.routes.networks.builtin import RobustRoute
from sagnac.bench.routes.networks.flax_learner import FlaxLearner
from sagnac.bench.routes.networks.robust import Front, Parts
from sagnac.bench.routes.networks.scales import Scales
from sagnac.bench.signals.frontend import FrontEnd
from sagnac.bench.signals.slips import mend_slips

SITES, SOURCES, RECORDINGS, LENGTH = 12, 24, 10, 3
"""Each site has its own instrument, ground and sources, and each source has recordings of a few segments."""
RATE_HZ, CHANNELS, SAMPLES = 2000, 8, 2048
FORMS = (("wave", 1), ("wave", 2), ("waves", 2), ("waves", 4), ("waves", 8), ("levels", 8))
"""How a user may have stored a segment, and every how many samples: one channel, all, or their vibration levels."""
PAIRS, STRIDE, CONTRAST = 24, 8, 10.0


def log_uniform(rng, low, high):
    return low * (high / low) ** rng.random()


def invented(take, kind):
    """One or two voices, whose pitch, rhythm and texture follow `kind` and vary a little from take to take."""
    rng = np.random.default_rng(kind)

    def about(low, high):
        return log_uniform(rng, low, high) * take.rng.lognormal(0, 0.1)

    def voice():
        hz, width, pace_s, length_s = about(3, 500), about(1.3, 8), about(0.04, 1.2), about(0.01, 0.3)
        band, texture, depth_db = (hz / width, min(hz * width, 900)), rng.integers(5), rng.uniform(0, 8)
        turns = np.cumsum(take.swell(0.5, 0.2)) / take.rate_hz + take.rng.uniform()
        if texture == 0:
            x = take.noise(*band)
        elif texture == 1:
            x = take.noise(*band) * (1 + np.sin(2 * np.pi * turns / pace_s)) ** 2
        elif texture == 2:
            x = sum(rng.exponential() / k * np.sin(2 * np.pi * k * hz * turns) for k in range(1, 6) if k * hz < 950)
        else:
            blow = partial(take.thud, *band, length_s) if texture == 3 else partial(take.ring, hz, length_s)
            x = take.beats((0.8 * pace_s, 1.2 * pace_s), blow)
        return x / np.std(x) * take.swell(about(0.1, 2), depth_db)

    return voice() + (rng.random() < 0.6) * about(0.1, 1) * voice()


def site_settings(site):
    rng = np.random.default_rng([site, 0])
    strength_db, speed_m_s, distance_m = rng.uniform(-8, 12), log_uniform(rng, 100, 600), log_uniform(rng, 0.5, 5)
    receiver = ("direct", "intensity"), ("coherent", "phase"), ("direct", "intensity"), ("diversity", "strain_rate")
    kind, quantity = receiver[site % len(receiver)]
    spacing_m, pulse_s = ((2, 100e-9), (5, 100e-9), (10, 200e-9))[site % 3]
    settings = {
        "instrument": {"sample_rate_hz": RATE_HZ, "samples": SAMPLES, "channels": CHANNELS, "quantity": quantity},
        "instrument.channel_spacing_m": spacing_m,
        "instrument.pulse_width_s": pulse_s,
        "receiver.kind": kind,
        "laser.drift_hz_s": log_uniform(rng, 1e4, 1e6),
        "loop.enabled": False,
        "site.soil": {"speed_m_s": [speed_m_s, 1.5 * speed_m_s], "distance_m": [distance_m, 2 * distance_m]},
        "site.fence.decay_m": [decay_m := log_uniform(rng, 3, 30), 1.5 * decay_m],
        "events.strength_db": [strength_db, strength_db + 20],
        "recordings": {"days": 5, "max_segments": LENGTH},
    } | {f"classes.{name}.count": 0 for name in ("dig", "knock", "water", "shake", "walk")}
    settings["classes.background.count"] = RECORDINGS * LENGTH
    for number in range(1, SOURCES):
        name, path = f"source-{number}", str(rng.choice(["soil", "fence"]))
        settings[f"sources.{name}"] = {"function": invented, "path": path, "parameters": {"kind": [site, number]}}
        settings[f"classes.{name}"] = {"count": RECORDINGS * LENGTH, "sources": [name]}
    return settings


def simulated(folder, site):
    """A site's segments, and the source and recording of each as numbers."""
    path = folder / f"site-{site}.zarr"
    if not path.exists():
        sagnac.simulate("paper", path, seed=site, settings=site_settings(site))
    data = sagnac.open_dataset(path)
    x = detrend(data["otdr"].values.astype(np.float32))
    x = mend_slips(x, hybrid=False) if data["otdr"].attrs["quantity"] == "phase" else x
    numbers = (np.unique(data[name].values, return_inverse=True)[1] for name in ("label", "recording"))
    return x / np.median(x.std(axis=2)), *numbers


def excerpts(rng, x, form, step):
    if form == "wave":
        x = x[np.arange(len(x)), rng.integers(CHANNELS // 4, 3 * CHANNELS // 4, len(x))][:, None]
    if form == "levels":
        x = np.abs(np.diff(x, prepend=x[..., :1])).reshape(*x.shape[:2], -1, step).mean(axis=3)
    else:
        x = x[..., ::step]
    length = SAMPLES // (2 if form == "wave" else 8)
    x = x[..., rng.integers(x.shape[2] - length + 1) :][..., :length]
    x = x - x.mean(axis=2, keepdims=True)
    return x * np.float32(rng.lognormal(0, 0.5) / np.median(x.std(axis=2)))


def batches(rng, sites):
    """Spectrograms of pairs of segments from one recording, all of one site and form, and their classes."""
    fronts = [
        jax.jit(lambda x, draws, floor=floor: Front(STRIDE, False, Parts(noise_floor=floor))(x, draws)[0][0])
        for floor in (False, True)
    ]
    while True:
        site = rng.integers(len(sites))
        (x, sources, recordings), (form, step) = sites[site], FORMS[rng.integers(len(FORMS))]
        chosen = rng.choice(recordings.max() + 1, PAIRS, replace=False)
        rows = np.ravel([rng.choice(np.flatnonzero(recordings == take), 2) for take in chosen], order="F")
        draws = rng.random((len(rows), 3), np.float32) * np.float32([1, 0.4, 0.4]) + np.float32([0, 0.3, 0.3])
        front = fronts[form != "levels" and rng.random() < 0.5]
        yield front(excerpts(rng, x[rows], form, step), draws), site * SOURCES, sources[rows]


def naming_loss(outputs, first_class, sources):
    logits = jax.lax.dynamic_slice_in_dim(outputs, first_class, SOURCES, axis=1)
    return optax.softmax_cross_entropy_with_integer_labels(logits, sources).mean()


def matching_loss(outputs, first_class, sources):
    units = outputs[:, :SOURCES] / jnp.linalg.norm(outputs[:, :SOURCES] + 1e-6, axis=1, keepdims=True)
    likeness = CONTRAST * units @ units.T - 1e3 * jnp.eye(len(units))
    return optax.softmax_cross_entropy_with_integer_labels(likeness, np.roll(np.arange(len(units)), PAIRS)).mean()


APPROACHES = {"sources": naming_loss, "contrast": matching_loss}


def pretrain(network, sites, loss, steps):
    """Each member of the committee learns by itself."""
    optimiser = optax.chain(
        optax.clip_by_global_norm(1),
        optax.adamw(optax.warmup_cosine_decay_schedule(0, 3e-3, steps // 20, steps), weight_decay=0.05),
    )

    @jax.jit
    def step(members, moments, spectrograms, *truth):
        losses = jax.vmap(lambda member: loss(member.opinions(spectrograms)[:, 0], *truth))
        value, gradient = jax.value_and_grad(lambda members: losses(members).mean())(members)
        updates, moments = optimiser.update(gradient, moments, members)
        return optax.apply_updates(members, updates), moments, value

    members = jax.tree.map(lambda *weights: jnp.stack(weights), *network.members)
    moments, values = optimiser.init(members), []
    for number, batch in zip(range(1, steps + 1), batches(np.random.default_rng(0), sites), strict=False):
        members, moments, value = step(members, moments, *batch)
        values.append(float(value))
        if number % 500 == 0:
            print(f"step {number}: loss {np.mean(values[-500:]):.3f}", flush=True)
    network.members = nnx.List(jax.tree.map(lambda x, i=i: x[i], members) for i in range(len(network.members)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--approach", choices=APPROACHES, nargs="*", default=list(APPROACHES))
    parser.add_argument("--steps", type=int, default=5000)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    sites = [simulated(options.folder, site) for site in range(SITES)]
    shape = {"n_channels": CHANNELS, "n_samples": SAMPLES // 8}
    acquisition = Acquisition(quantity="unknown", units="unknown", sample_rate_hz=None, **shape)
    for approach in options.approach:
        outputs = SITES * SOURCES if approach == "sources" else SOURCES
        classes = tuple(f"{approach}-{number}" for number in range(outputs))
        task = Task(classes=classes, n_raw_samples=SAMPLES // 8, branch_a=range(CHANNELS), branch_b=(), **shape)
        route = RobustRoute(task)
        network = route.learner.module
        pretrain(network, sites, APPROACHES[approach], options.steps)
        route.learner = FlaxLearner(network)
        route.learner.scales = Scales(np.zeros((1, 2, 1), np.float32), np.ones((1, 2, 1), np.float32))
        card = ModelCard(route="robust-net", acquisition=acquisition, front_end=FrontEnd(), task=task)
        Model(card, route, np.empty(0)).save(options.folder / approach)
