import pytest

from sagnac.errors import SagnacError
from sagnac.jobs import building_file, building_folder, run_units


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
