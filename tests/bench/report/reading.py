"""Reading a report as a browser would, and routes that cost nothing to train."""

from html.parser import HTMLParser

import numpy as np
from scipy.special import softmax

from sagnac.bench.routes.interface import Fit

AWKWARD = ("<b>x</b>", "=1+1", "50%_$a$", "NA", "001", "敲击")


class Reading(HTMLParser):
    """A page's visible `text`, its `tags`, its `links`, and the cells of its `tables`."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.tables, self._pieces = [], [], [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th", "dd", "dt", "li"):
            self._pieces.append(" ")
            self._start = len(self._pieces)

    def handle_endtag(self, tag):
        if tag in ("td", "th"):
            self.tables[-1][-1].append("".join(self._pieces[self._start :]))

    def handle_data(self, data):
        if self.tags[-1:] != ["style"]:
            self._pieces.append(data)


class Nearest:
    """Names the class with the nearest mean spectrum, blurred by `noise`. With `epochs`, it reports a history."""

    takes = ("signals",)

    def __init__(self, task, noise=0.0, epochs=0):
        self.task, self.noise, self.epochs = task, noise, epochs

    def fit(self, train, validation):
        spectra = self._spectra(train.x[:])
        self.means = np.stack([spectra[train.y == label].mean(0) for label in range(self.task.n_classes)])
        history = [
            {"epoch": epoch, "train_loss": 1 / epoch, "validation_accuracy": 1 - 0.5 / (epoch + self.task.seed)}
            for epoch in range(1, self.epochs + 1)
        ]
        return Fit(size=self.means.size, history=history, still_improving=self.epochs > 2)

    def predict_proba(self, x):
        distances = np.linalg.norm(self._spectra(x)[:, None] - self.means, axis=-1)
        blur = np.sin(1e3 * x[:, 0, : len(self.means)] + self.task.seed)
        return softmax(self.noise * blur - 5 * distances / distances.mean(1, keepdims=True), axis=1)

    def _spectra(self, x):
        return np.abs(np.fft.rfft(x)).mean(1)


def nearest(noise=0.0, epochs=0):
    return lambda task: Nearest(task, noise, epochs)
