"""The user's code of this folder's models. Like them, it must never change."""

from flax import linen, nnx


class Raw(nnx.Module):
    takes = "raw"

    def __init__(self, task):
        rngs = nnx.Rngs(task.seed)
        self.conv = nnx.Conv(task.n_channels, 4, 8, strides=8, rngs=rngs)
        self.norm = nnx.BatchNorm(4, momentum=0.5, rngs=rngs)
        self.head = nnx.Linear(4, task.n_classes, rngs=rngs)

    def __call__(self, x):
        return self.head(nnx.relu(self.norm(self.conv(x.swapaxes(1, 2)))).mean(1))


class Linen(linen.Module):
    @linen.compact
    def __call__(self, x, train):
        x = linen.BatchNorm(not train, momentum=0.5)(linen.Conv(4, 8, 8)(x.swapaxes(1, 2)))
        return linen.Dense(2)(linen.relu(x).mean(1))
