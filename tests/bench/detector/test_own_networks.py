import json
import runpy
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import sagnac
from sagnac.bench.detector.model import folder_name
from sagnac.tables import read_csv
from tests.bench.detector.test_scan import record
from tests.synthetic import QUICK, save, tones

BUILDERS = """
from flax import linen, nnx

class Nnx(nnx.Module):
    def __init__(self, task):
        rngs = nnx.Rngs(task.seed)
        self.conv = nnx.Conv(task.n_channels, 12, 9, strides=4, rngs=rngs)
        self.norm, self.dropout = nnx.BatchNorm(12, momentum=0.8, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)
        self.head = nnx.Linear(12, task.n_classes, rngs=rngs)

    def __call__(self, x):
        return self.head(self.dropout(nnx.relu(self.norm(self.conv(x.swapaxes(1, 2)))).mean(1)))

class Linen(linen.Module):
    width: int = 12

    @linen.compact
    def __call__(self, x, train):
        x = linen.BatchNorm(not train, momentum=0.8)(linen.Conv(self.width, 9, 4)(x.swapaxes(1, 2)))
        return linen.Dense(3)(linen.Dropout(0.1, deterministic=not train)(linen.relu(x).mean(1)))

def pytorch(task):
    import torch
    from torch import nn

    class Drift(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("level", torch.zeros(12), persistent=False)

        def forward(self, x):
            if self.training:
                self.level = 0.8 * self.level + 0.2 * x.mean((0, 2)).detach()
            return x.mean(2) - self.level

    layers = nn.Conv1d(task.n_channels, 12, 9, 4), nn.BatchNorm1d(12), nn.ReLU(), Drift()
    return nn.Sequential(*layers, nn.Linear(12, task.n_classes))

pytorch.takes = "raw"
"""
STATISTICS = {
    "Nnx": "network.norm.mean",
    "Linen": "network.linen.BatchNorm_0.mean",
    **({"pytorch": "network.3.level"} if find_spec("torch") else {}),
}
BRIEF = QUICK | {"training.epochs": 3, "training.learning_rate": 0.02}
REPEAT = """
import sagnac, sys
for route, model in sagnac.open_run(sys.argv[1]).models.items():
    sagnac.predict(model, sys.argv[2], model / "again.csv", route=route)
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("my code") / "own_builders.py"
    path.write_text(BUILDERS)
    return path


@pytest.fixture(scope="module")
def data(file):
    return save(tones(), file.with_name("d.zarr"))


@pytest.fixture(scope="module")
def run(file, data):
    return sagnac.benchmark(data, routes=[f"{file}:{name}" for name in STATISTICS], settings=BRIEF, report=False)


def assert_repeats(run, route, found):
    rows = run.predictions[run.predictions["route"] == route]
    np.testing.assert_allclose(found.loc[rows["segment"]].filter(like="p_"), rows.filter(like="p_"), atol=1e-6)


def test_networks_and_their_statistics_come_back_in_a_new_process_without_a_warning(run, file, data):
    done = subprocess.run([sys.executable, "-c", REPEAT, run.path, data], check=True, capture_output=True, text=True)
    assert "differs" not in done.stderr
    assert (run.results["accuracy"] > 0.9).all()
    for name, statistic in STATISTICS.items():
        folder = run.models[f"{file}:{name}"]
        assert folder.parent == run.path / "models"
        assert np.abs(np.load(folder / "arrays.npz")[statistic]).max() > 0
        assert_repeats(run, f"{file}:{name}", read_csv(folder / "again.csv"))


def test_a_model_never_runs_the_code_that_it_names_and_gives_the_command(run, file, data, tmp_path, cli):
    folder = shutil.copytree(run.models[f"{file}:Nnx"], tmp_path / "model")
    assert f"--route '{file}:Nnx'" in cli("predict", folder, data, "-o", tmp_path / "p.csv").err
    (tmp_path / "named.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    card = json.loads((folder / "model.json").read_text())
    card["route"] = card["builder"]["name"] = f"{tmp_path}/named.py:Nnx"
    for changes in ({}, {"builder": None}, {"builder": None, "built_in": card["route"]}):
        (folder / "model.json").write_text(json.dumps(card | changes))
        with pytest.raises(sagnac.SagnacError, match=r"named\.py:Nnx"):
            sagnac.open_model(folder)
    assert not (tmp_path / "ran").exists()


def test_the_commands_take_the_builder_and_the_routes_own_name_for_its_folder(file, data, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(file.parent)
    route = "own_builders:Nnx"
    run = sagnac.benchmark(data, tmp_path / "run", routes=route, settings=BRIEF, report=False)
    assert cli("predict", run.path / "models" / route, data, "-o", tmp_path / "p.csv", "--route", route).code == 0
    assert_repeats(run, route, read_csv(tmp_path / "p.csv"))
    long = save(record((2, 20, 30, 44)), tmp_path / "long.zarr")
    assert cli("scan", run.models[route], long, "-o", tmp_path / "e.csv", "--route", route).code == 0
    assert read_csv(tmp_path / "e.csv")["class"].tolist() == ["knock"]
    joined = sagnac.benchmark(data, run.path, routes={"a": "stft-svm"}, settings=BRIEF, report=False)
    assert set(joined.models) == {route, "a"}
    assert_repeats(joined, "a", sagnac.predict(joined.models["a"], data))
    with pytest.raises(sagnac.SagnacError, match="built-in route stft-svm"):
        sagnac.open_model(joined.models["a"], route)


def builders(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return names


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("12", "13", r"conv.bias is of shape \(12,\) in the model and of shape \(13,\) in the network"),
        ("self.head", "self.last", r"head.bias is of shape \(3,\) in the model and missing in the network"),
        (
            "self.norm, self",
            "self.more = nnx.Param(jax.numpy.ones(1)); self.norm, self",
            "more is missing in the model",
        ),
        ("(nnx.Module):", "(nnx.Module):\n    takes = 'raw'", "it takes raw, and the model signals"),
    ],
)
def test_a_builder_that_does_not_fit_is_refused(run, file, old, new, cause):
    with pytest.raises(sagnac.SagnacError, match=f"Nnx does not fit it .{cause}"):
        sagnac.open_model(run.models[f"{file}:Nnx"], builders("import jax" + BUILDERS.replace(old, new))["Nnx"])


@pytest.mark.parametrize("name", ["Nnx", "Linen"])
def test_only_a_changed_builder_is_warned_of_however_it_is_named(run, file, name, tmp_path, caplog):
    model, edited = run.models[f"{file}:{name}"], tmp_path / f"edited_{name}.py"
    edited.write_text(BUILDERS + "WIDTH = 1")
    for builder, warns in [
        (builders(BUILDERS)[name], False),
        (runpy.run_path(str(file))[name], False),
        (builders(BUILDERS.replace(".relu", ".tanh"))[name], True),
        (f"{edited}:{name}", True),
    ]:
        caplog.clear()
        sagnac.open_model(model, builder)
        assert ("differs from the builder" in caplog.text) == warns


def test_a_worker_that_has_never_seen_the_builder_uses_its_model(run, file, data, tmp_path):
    (elsewhere := tmp_path / "unseen_builders.py").write_text(BUILDERS)
    with sagnac.cluster(workers=2):
        found = sagnac.predict(run.models[f"{file}:Nnx"], data, route=f"{elsewhere}:Nnx")
    assert_repeats(run, f"{file}:Nnx", found)


def test_every_name_gets_a_plain_folder_of_its_own():
    names = ["cnn", "CNN", "Small", "a:b", "a/b", "a-b", "..", "", "../../x.py:f", "C:\\x.py:f", "x" * 300, "x" * 301]
    folders = [folder_name(name) for name in names]
    assert len({folder.lower() for folder in folders}) == len(names)
    assert all(folder.replace("-", "").isalnum() and len(folder) < 64 for folder in folders)
    assert (folders[0], folders[2]) == ("cnn", "Small")
