"""`fusion-cnn` and its training epoch, as a PyTorch user would write them."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from sagnac.bench.routes.networks.augmentation import jostle
from sagnac.bench.routes.networks.cnn import ENERGY_FLOOR, WIDTH


def tensor(parameter):
    return torch.tensor(np.asarray(parameter[...]))


def linear(dense):
    layer = nn.Linear(*dense.kernel.shape)
    layer.load_state_dict({"weight": tensor(dense.kernel).T, "bias": tensor(dense.bias)})
    return layer


def conv(kernel, features, bias=None, padding=0):
    """From our (span, part, filter) kernel, in which a span is one stride of every feature."""
    span, parts, filters = kernel.shape
    stride = span // features
    layer = nn.Conv1d(features, filters, parts * stride, stride, padding, bias=bias is not None)
    weight = kernel.transpose(0, 1).reshape(-1, features, filters).permute(2, 1, 0)
    layer.load_state_dict({"weight": weight} | ({} if bias is None else {"bias": tensor(bias)}))
    return layer


def pointwise(dense):
    return conv(tensor(dense.kernel)[:, None], dense.kernel.shape[0], dense.bias)


class Encoder(nn.Module):
    def __init__(self, ours):
        super().__init__()
        by_channel = tensor(ours.mixtures).unflatten(0, (-1, ours.stride))
        self.bands = conv(tensor(ours.bands), 1)
        self.mixtures = conv(by_channel.transpose(0, 1).flatten(0, 1), len(by_channel))
        self.now, self.overall = linear(ours.now), linear(ours.overall)
        self.body = nn.Sequential(pointwise(ours.merge), nn.ReLU(inplace=True))
        for layer in ours.layers:
            self.body.extend([conv(tensor(layer.kernel), WIDTH, layer.bias, layer.margin), nn.ReLU(inplace=True)])

    def forward(self, x):
        energy = functional.avg_pool1d(self.bands(x.reshape(-1, 1, x.shape[2])).square(), 2)
        levels = torch.log(energy + ENERGY_FLOOR).div(4).transpose(1, 2)
        features = (self.now(levels) + self.overall(levels.mean(dim=1, keepdim=True))).relu_().unflatten(0, x.shape[:2])
        bands = torch.cat([features.mean(dim=1), features.amax(dim=1)], dim=2).transpose(1, 2)
        mixtures = torch.log1p(functional.avg_pool1d(self.mixtures(x).relu_(), 2))
        hidden = self.body(torch.cat([bands, mixtures], dim=1))
        return torch.cat([hidden.mean(dim=2), hidden.amax(dim=2)], dim=1)


class FusionCnn(nn.Module):
    """Built with the weights and scales of our network, whose branches must be runs of channels."""

    def __init__(self, ours, scales):
        super().__init__()
        self.split = len(ours.branch_a)
        self.centre, self.gain = map(torch.tensor, scales)
        self.encoder_a, self.encoder_b = Encoder(ours.encoder_a), Encoder(ours.encoder_b)
        self.gates, self.hidden, self.output = map(linear, (ours.gates, ours.hidden, ours.output))

    def forward(self, x):
        x = (x - self.centre).mul_(self.gain)
        a, b = self.encoder_a(x[:, : self.split]), self.encoder_b(x[:, self.split :])
        gates = self.gates(torch.cat([a, b], dim=1)).sigmoid()
        a, b = a * gates[:, :1], b * gates[:, 1:]
        outputs = self.output(self.hidden(torch.cat([a, b, a * b], dim=1)).relu())
        return (0.5 + outputs[:, -1:].sigmoid()) * outputs[:, :-1]


class Batches(Dataset):
    """Indexed by a whole batch, which spares the loader a second copy to collate it."""

    def __init__(self, path, labels, rng):
        self.signals, self.labels, self.rng = np.load(path, mmap_mode="r"), labels, rng

    def __getitem__(self, segments):
        return *jostle(self.rng, self.signals[segments]), self.labels[segments]


def train_epoch(model, optimiser, dataset, order, max_gradient_norm):
    total = 0
    for x, labels in DataLoader(dataset, sampler=order, batch_size=None):
        optimiser.zero_grad()
        loss = functional.cross_entropy(model(x), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_gradient_norm, foreach=True)
        optimiser.step()
        total += loss.item()
    return total / len(order)
