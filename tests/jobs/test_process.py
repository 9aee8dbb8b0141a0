import os
import subprocess
import sys

import pytest

from sagnac.jobs import process

FOLDER, LEAST_S = "JAX_COMPILATION_CACHE_DIR", "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
COMPILE = """
from sagnac.jobs.process import become_command
become_command()
import jax
jax.monitoring.register_event_listener(lambda event, **_: event.endswith("cache_hits") and print("loaded"))
print(jax.jit(lambda x: 2 * x + 1)(20.5))
"""


@pytest.fixture
def environment(monkeypatch):
    """Without any setting of JAX's, and put back afterwards."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XLA_"))}
    monkeypatch.setattr(os, "environ", clean)
    return clean


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, **options)
    return (done.stdout + done.stderr).split()


def test_a_second_command_loads_compiled_code_and_a_damaged_entry_is_compiled_again(environment, tmp_path):
    environment["SAGNAC_CACHE"] = str(tmp_path)
    assert python(COMPILE, env=environment) == ["42.0"]
    assert python(COMPILE, env=environment) == ["loaded", "42.0"]
    (entry,) = (tmp_path / "compiled").iterdir()
    entry.write_bytes(entry.read_bytes()[:100])
    assert python(COMPILE, env=environment) == ["42.0"]


@pytest.mark.parametrize("name", [FOLDER, "JAX_COMPILATION_CACHE_MAX_SIZE"])
def test_a_users_own_cache_is_left_as_it_is(environment, tmp_path, name):
    environment[name] = "0"
    before = dict(environment)
    process.keep_compiled_code(tmp_path / "compiled")
    assert environment == before and not any(tmp_path.iterdir())


def test_a_users_other_settings_stand(environment, tmp_path):
    environment |= {LEAST_S: "5", PREALLOCATE: "true"}
    process.keep_compiled_code(tmp_path / "compiled")
    process.share_gpu()
    assert [environment[name] for name in (FOLDER, LEAST_S, PREALLOCATE)] == [str(tmp_path / "compiled"), "5", "true"]


def test_no_code_is_kept_where_we_cannot_write_or_others_can(environment, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    for folder in ("file/compiled", "open"):
        process.keep_compiled_code(tmp_path / folder)
        assert FOLDER not in environment


def test_the_least_recently_used_entries_go_first_and_other_files_stay(tmp_path):
    files = {"old-cache": (10, 1, 1), "read-cache": (10, 9, 0), "new-cache": (10, 5, 5), "empty-cache": (0, 9, 9)}
    for name, (size, *times) in (files | {"notes": (99, 0, 0)}).items():
        (tmp_path / name).write_bytes(bytes(size))
        os.utime(tmp_path / name, tuple(times))
    process.trim(tmp_path, 25)
    assert {path.name for path in tmp_path.iterdir()} == {"read-cache", "new-cache", "notes"}


def test_a_command_still_collects_garbage_and_flushes_a_file_that_a_user_left_open(tmp_path):
    (tmp_path / "mine.py").write_text("log = open('log', 'w')\nlog.write('kept')\ndef route(): ...")
    code = """
import gc, pathlib, weakref
from sagnac.jobs.process import exempt_modules_from_collection
from sagnac.user_code import Reference
exempt_modules_from_collection()
Reference("mine:route", pathlib.Path.cwd()).load()
gc.collect()
class Cycle: ...
cycle = Cycle()
cycle.itself, seen = cycle, weakref.ref(cycle)
gc.collect()
del cycle
gc.collect()
print(seen())
"""
    assert python(code, cwd=tmp_path) == ["None"]
    assert (tmp_path / "log").read_text() == "kept"
