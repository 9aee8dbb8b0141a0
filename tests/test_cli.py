import json
import subprocess
import sys
from pathlib import Path

import sagnac

COMMANDS = "demo simulate calibrate import info plot align bench grouping study sweep score train predict scan"
HELP = """
import sys
from sagnac.cli import main
try:
    main(["--help"])
except SystemExit:
    print("loaded:", *sorted({"jax", "numpy", "pandas", "pydantic", "xarray"} & set(sys.modules)))
"""


def test_help_lists_every_command_and_loads_nothing_heavy():
    shown = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True, check=True).stdout
    commands = {line.split()[0] for line in shown.partition("Commands:")[2].splitlines() if line.startswith("  ")}
    assert commands == set(COMMANDS.split())
    assert shown.splitlines()[-1] == "loaded:"


def test_every_public_name_is_callable_and_documented():
    assert [name for name in sagnac.__all__ if not (callable(item := getattr(sagnac, name)) and item.__doc__)] == []


REFUSE = """
import json, sys
from sagnac.cli import main
for arguments in json.loads(sys.argv[1]):
    try:
        main(arguments.split())
    except SystemExit as stop:
        heavy = {"dask", "flax", "jax", "matplotlib", "pint", "scipy.signal", "scipy.special", "sklearn"}
        print(json.dumps([stop.code, sorted(heavy & set(sys.modules))]))
"""
MISTAKES = {
    "simulate B -o out --strain lost": "lost: no such file",
    "bench DATA -o out --routes stft": "stft is not a route; did you mean stft-svm?",
    "bench DATA -o out --set training.epoch=2": "training.epoch is not a setting; did you mean epochs?",
    "bench DATA -o out --config lost.toml": "lost.toml: No such file",
    "bench lost.zarr -o out": "lost.zarr: no such dataset",
    "train DATA -o out --route fusion": "fusion is not a route",
    "train lost.zarr -o out": "lost.zarr: no such dataset",
    "align DATA -o out --set alignment.lag=2": "alignment.lag is not a setting",
    "align lost.zarr -o out": "lost.zarr: no such dataset",
    "predict lost DATA -o out": "lost: not a saved model",
    "predict MODEL lost.zarr -o out": "lost.zarr: no such dataset",
    "scan lost DATA -o out": "lost: not a saved model",
    "scan MODEL lost -o out": "lost: no such file",
    "score lost.csv -o out": "lost.csv",
    "simulate B -o out --set event.gain=0": "event is not a setting; did you mean events?",
    "simulate B -o out --background lost.zarr": "lost.zarr: no such dataset",
    "sweep paper -o out --vary fading.depth=1,2": "fading.depth is not a setting",
    "sweep DATA -o out --vary shots=1,2 --routes stft": "stft is not a route",
    "sweep paper -o out --vary fading.severity=0,7": "fading.severity is 7",
    "study fading -o out --routes stft": "stft is not a route",
    "study long-tail -o out --set ratio=2": "ratio is not a setting",
    "study transfer lost.zarr -o out": "lost.zarr: no such dataset",
    "grouping DATA -o out --set grouping.finalist=2": "grouping.finalist is not a setting",
    "calibrate DATA -o out.toml --set receiver.noise=1": "receiver.noise is not a setting",
    "calibrate lost.zarr -o out.toml": "lost.zarr: no such dataset",
    "plot lost.zarr -o out.png": "lost.zarr: no such dataset",
    "plot DATA -o out.jpeg": "its extension names no image format",
    "plot DATA -o out.png --segment 999": "--segment is 999",
    "info lost.zarr": "lost.zarr: no such dataset",
}


def test_a_wrong_route_key_or_path_is_refused_before_anything_heavy_loads(tmp_path):
    stored = Path(__file__).parent / "format_1"
    (tmp_path / "DATA").symlink_to(stored / "dataset.zarr")
    (tmp_path / "MODEL").symlink_to(stored / "models" / "stft-svm")
    command = [sys.executable, "-c", REFUSE, json.dumps(list(MISTAKES))]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.splitlines()
    for (arguments, cause), (message, loaded) in zip(MISTAKES.items(), map(json.loads, lines), strict=True):
        assert cause in message and not loaded, arguments
