"""`fusion-cnn` beside the same network in PyTorch: same weights, batches, file, augmentation and optimiser.

PyTorch runs eagerly and under `torch.compile`, which needs a C++ compiler. It compiles in the first call of
each comparison, which is not timed.
"""

import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch

from sagnac.bench.routes.interface import Examples, Task
from sagnac.bench.routes.networks.augmentation import jostle
from sagnac.bench.routes.networks.imbalance import objective
from sagnac.bench.routes.networks.scales import fit_scales
from sagnac.bench.routes.networks.trainer import train_epoch, training_batches
from sagnac.bench.routes.registry import BUILT_IN
from sagnac.bench.signals.rows import Rows
from tests.perf import torch_networks
from tests.perf.harness import compare

SEGMENTS = 1600
CALLS = 100
SIZES = [(11, 256, 6), (12, 3334, 6), (13, 3334, 12)]
"""Channels, samples and channels in branch A: the DVS recordings, then `paper` without and with its loop."""
BASELINES = {"PyTorch": lambda model: model, "`torch.compile`": partial(torch.compile, dynamic=False, fullgraph=True)}


def comparisons():
    for baseline, (n_channels, n_samples, split) in product(BASELINES, SIZES):
        task = Task(
            classes=tuple("abcdef"),
            n_channels=n_channels,
            n_samples=n_samples,
            n_raw_samples=n_samples,
            branch_a=tuple(range(split)),
            branch_b=tuple(range(split, n_channels)),
        )
        torch.compiler.reset()  # or a few shapes would reach its limit on recompiling
        with tempfile.TemporaryDirectory() as folder:
            yield from compare_on(task, Path(folder) / "signals.npy", baseline)


def compare_on(task, path, baseline):
    rng = np.random.default_rng(0)
    labels = rng.integers(task.n_classes, size=SEGMENTS)
    signals = rng.standard_normal((SEGMENTS, task.n_channels, task.n_samples), np.float32)
    signals[np.arange(SEGMENTS), labels] *= 3
    np.save(path, signals)
    train = Examples(Rows.of(np.load(path, mmap_mode="r")), labels)
    route = BUILT_IN["fusion-cnn"].build(task)
    route.learner.scales = fit_scales(train.x)
    model = BASELINES[baseline](torch_networks.FusionCnn(route.learner.module, route.learner.scales))
    size = f"{task.n_channels} x {task.n_samples:,}"
    yield one_segment(route, model, signals[:CALLS, None], size, baseline)
    yield one_epoch(route, model, train, path, f"{SEGMENTS:,} x {size}", baseline)


def one_segment(route, model, segments, size, baseline):
    """Many calls a round, since each library's idle threads spin for a while and would slow the other's next call."""

    def ours():
        return [route.predict_proba(x) for x in segments]

    def theirs():
        with torch.inference_mode():
            return [model(torch.from_numpy(x)).softmax(dim=1).numpy() for x in segments]

    def check(ours, theirs):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)

    options = {"baseline": baseline, "target": 2, "check": check, "repeats": 11}
    return compare("`fusion-cnn`, one segment a call", f"{CALLS} x {size}", ours, theirs, **options)


def one_epoch(route, model, train, path, size, baseline):
    settings, rate = route.task.training, 1e-4
    order = np.random.default_rng(1).permutation(SEGMENTS).reshape(-1, settings.batch_size)
    route.learner.start(objective("plain", train.y, route.task.n_classes, 0), settings)
    optimiser = torch.optim.AdamW(model.parameters(), rate, weight_decay=settings.weight_decay, fused=True)

    def ours():
        batches = training_batches(train, order, jostle, np.random.default_rng(2))
        return train_epoch(route.learner, batches, [rate] * len(order))

    def theirs():
        dataset = torch_networks.Batches(path, train.y, np.random.default_rng(2))
        return torch_networks.train_epoch(model, optimiser, dataset, order, settings.max_gradient_norm)

    def check(our_loss, their_loss):
        np.testing.assert_allclose(our_loss, their_loss, rtol=1e-2)

    return compare("`fusion-cnn`, one epoch from disk", size, ours, theirs, baseline=baseline, target=2, check=check)
