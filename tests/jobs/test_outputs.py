from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure
from PIL import Image

import sagnac
from sagnac.errors import SagnacError
from sagnac.jobs import building_file, building_folder, refuse_inputs, run_units
from tests.synthetic import QUICK, tones


def written(folder):
    return [folder / "result"] if (folder / "result").exists() else None


def build(path, work=str, recipe=1, overwrite=False):
    with building_folder(path, {"recipe": recipe}, overwrite, written) as draft:
        (draft.path / "result").write_text("".join(run_units(work, range(4), "Working", draft.done)))


def fail_at_two(unit):
    if unit == 2:
        raise KeyboardInterrupt
    return "old"


def test_an_interrupted_build_has_no_output_and_resumes_with_its_finished_units(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        build(tmp_path / "out", fail_at_two)
    assert not (tmp_path / "out").exists()
    build(tmp_path / "out")
    assert (tmp_path / "out/result").read_text() == "oldold23"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_failure_on_threads_keeps_every_unit_that_finished_before_it(tmp_path):
    with pytest.raises(ZeroDivisionError):
        run_units(lambda unit: 1 / (unit - 200), range(201), "Working", tmp_path, threads=2)
    assert len(list(tmp_path.glob("*.json"))) >= 199  # the other thread may still be on one


def test_unfinished_work_of_another_recipe_is_neither_mixed_in_nor_discarded_unasked(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        build(tmp_path / "out", fail_at_two)
    with pytest.raises(SagnacError, match="unfinished work with other settings"):
        build(tmp_path / "out", recipe=2)
    assert len(list(tmp_path.glob("out.partial/done/*"))) == 2
    build(tmp_path / "out", recipe=2, overwrite=True)
    assert (tmp_path / "out/result").read_text() == "0123"


def test_overwriting_keeps_the_users_files_and_the_old_output_until_the_new_is_whole(tmp_path):
    build(tmp_path / "out")
    (tmp_path / "out/notes").mkdir()
    (tmp_path / "out/notes/mine.txt").write_text("mine")
    with pytest.raises(SagnacError, match="--overwrite"):
        build(tmp_path / "out")
    with pytest.raises(KeyboardInterrupt):
        build(tmp_path / "out", fail_at_two, overwrite=True)
    assert (tmp_path / "out/result").read_text() == "0123"
    build(tmp_path / "out", overwrite=True)
    assert (tmp_path / "out/result").read_text() == "oldold23"
    assert (tmp_path / "out/notes/mine.txt").read_text() == "mine"


@pytest.mark.parametrize("folder", ["out", "out.partial"])
def test_a_folder_that_sagnac_did_not_write_is_never_replaced(tmp_path, folder):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "thesis.tex").write_text("mine")
    with pytest.raises(SagnacError, match="did not write it"):
        build(tmp_path / "out", overwrite=True)
    assert [path.name for path in tmp_path.rglob("*")] == [folder, "thesis.tex"]


def test_a_second_writer_is_refused_and_the_first_finishes_unharmed(tmp_path):
    def work(unit):
        with pytest.raises(SagnacError, match="another command is writing"):
            build(tmp_path / "out", overwrite=True)
        return "x"

    build(tmp_path / "out", work)
    assert (tmp_path / "out/result").read_text() == "xxxx"


def test_a_failure_before_any_work_leaves_nothing_on_disk(tmp_path):
    with pytest.raises(SagnacError), building_file(tmp_path / "new/folder/a.csv", overwrite=False) as draft:
        draft.write_text("half")
        raise SagnacError("bad input")
    assert not list(tmp_path.iterdir())


def test_results_keep_the_order_of_their_units_on_threads():
    assert run_units(lambda unit: unit**2, range(50), "Working", threads=4) == [unit**2 for unit in range(50)]


def test_a_folder_named_like_a_draft_is_not_taken_for_one(tmp_path):
    (tmp_path / "out.partial/output").mkdir(parents=True)
    (tmp_path / "out.partial/output/thesis.tex").write_text("mine")
    with pytest.raises(SagnacError, match="did not write it"):
        build(tmp_path / "out")
    assert (tmp_path / "out.partial/output/thesis.tex").exists()


def test_users_files_move_across_without_a_copy_and_step_aside_for_new_ones(tmp_path):
    build(out := tmp_path / "out")
    (out / "empty").mkdir()
    for name in ("extra", "extra.kept", "input"):
        (out / name).write_text(name)
    inode = (out / "input").stat().st_ino
    with building_folder(out, {}, True, written) as draft:
        (draft.path / "extra").write_text("new")
    assert sorted(file.read_text() for file in out.glob("extra*")) == ["extra", "extra.kept", "new"]
    assert (out / "input").stat().st_ino == inode
    assert (out / "empty").is_dir() and not (out / "result").exists()


@pytest.mark.parametrize("renames", range(4))
def test_a_kill_at_any_rename_of_an_overwrite_loses_no_file_of_the_users(tmp_path, monkeypatch, renames):
    build(out := tmp_path / "out")
    (out / "notes").write_text("mine")
    rename, allowed = Path.rename, list(range(renames))

    def until_killed(source, target):
        if not allowed:
            raise OSError("killed")
        allowed.pop()
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="killed"):
        patch.setattr(Path, "rename", until_killed)
        build(out, overwrite=True)
    build(out, overwrite=True)
    assert {file.name: file.read_text() for file in out.iterdir()} == {"result": "0123", "notes": "mine"}
    assert list(tmp_path.iterdir()) == [out]


def test_a_file_that_appears_while_a_command_runs_is_kept(tmp_path):
    with pytest.raises(SagnacError, match="did not write"), building_file(tmp_path / "a.csv", True, "align") as draft:
        draft.write_text("ours")
        (tmp_path / "a.csv").write_text("mine")
    assert (tmp_path / "a.csv").read_text() == "mine"


@pytest.mark.parametrize("output", ["data/a.csv", "data/../data/a.csv", "link/a.csv", "soft", "hard", "data", "link"])
def test_an_input_is_known_under_any_name_and_inside_a_folder(tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    (source := tmp_path / "data/a.csv").touch()
    Path("link").symlink_to("data")
    Path("soft").symlink_to(source)
    Path("hard").hardlink_to(source)
    with pytest.raises(SagnacError, match="would replace the input"):
        refuse_inputs(Path(output), [None, source])
    refuse_inputs(Path("data/b.csv"), [source, "data"])


@pytest.fixture(scope="module")
def commands():
    """Each command that writes single files, as a function of its output."""
    data = tones()
    model = sagnac.benchmark(data, routes="stft-svm", settings=QUICK, report=False).models["stft-svm"]
    few = data.isel(segment=[0, 1])
    return {
        "predict": partial(sagnac.predict, model, few),
        "scan": partial(sagnac.scan, model, few),
        "plot": partial(sagnac.plot, few, segments=[0]),
        "features": partial(sagnac.features, few),
        "align": partial(sagnac.align, few.assign(sagnac=few["otdr"][:, 0])),
    }


@pytest.mark.parametrize("command", ["predict", "scan", "features", "align"])
def test_a_table_is_replaced_until_a_user_adds_a_column(commands, tmp_path, command):
    write, path = partial(commands[command], overwrite=True), tmp_path / "a.csv"
    write(path)
    header = path.read_text().splitlines()[0]
    path.write_text(f"{header}\n")
    write(path)
    assert path.read_text().splitlines()[0] == header
    assert {file.name for file in tmp_path.iterdir()} <= {"a.csv", "a.png", ".a.csv.scan"}
    path.write_text(f"{header},checked\n")
    with pytest.raises(SagnacError, match="did not write it"):
        write(path)
    assert path.read_text() == f"{header},checked\n"


@pytest.mark.parametrize("name", ["a.png", "a.svg", "a.PDF"])
def test_plot_replaces_its_own_picture_and_no_other(commands, tmp_path, name):
    for _ in range(2):
        commands["plot"](path := tmp_path / name, overwrite=True)
    if name == "a.png":
        Image.open(path).verify()
    elif name == "a.svg":
        ElementTree.parse(path)
    Figure().savefig(path)
    with pytest.raises(SagnacError, match="did not write it"):
        commands["plot"](path, overwrite=True)


def test_scan_replaces_an_unsigned_waterfall_only_beside_its_table(commands, tmp_path):
    scan, picture = partial(commands["scan"], tmp_path / "a.csv", overwrite=True), tmp_path / "a.png"
    as_in_0_2_0 = partial(Figure().savefig, picture, dpi=130)
    as_in_0_2_0()
    with pytest.raises(SagnacError, match=r"a\.png: .* did not write it"):
        scan()
    picture.unlink()
    scan()
    as_in_0_2_0()
    scan()
    assert b"sagnac scan" in picture.read_bytes()

    def as_calibrate():
        with building_file(picture, False, "calibrate") as draft:
            Figure().savefig(draft, dpi=130)

    for other in (as_calibrate, partial(Figure().savefig, picture)):
        picture.unlink()
        other()
        with pytest.raises(SagnacError, match=r"a\.png: .* did not write it"):
            scan()


def test_preprocess_never_replaces_its_input(tmp_path):
    data = sagnac.from_arrays(tones()["otdr"].values[:2], output=tmp_path / "raw.zarr")
    (tmp_path / "link.zarr").symlink_to("raw.zarr")
    for source in (data, data.isel(segment=[0]), tmp_path / "link.zarr"):
        with pytest.raises(SagnacError, match="would replace the input"):
            sagnac.preprocess(source, tmp_path / "raw.zarr", overwrite=True)
