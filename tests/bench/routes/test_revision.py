import os
import subprocess
import sys

from flax import nnx

from sagnac.bench.routes.registry import choose_routes

ROUTES = """
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

class Mine:
    def fit(self, x, y):
        return [name in {"a", "b", "c", "d"} for name in x[:7]]

def make(task):
    return RandomForestClassifier(7)

routes = [Mine, Mine(), make, make_pipeline(StandardScaler(), RandomForestClassifier(7))]
"""


def revision_of(route):
    return choose_routes({"mine": route})[0].revision


def revisions(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return [revision_of(route) for route in names["routes"]]


def test_a_revision_changes_with_code_and_parameters():
    assert len({*revisions(ROUTES), *revisions(ROUTES.replace("7", "8"))}) == 8


def test_a_revision_changes_with_a_parameter_that_a_closure_holds():
    def builder(width):
        return lambda task: nnx.Linear(width, task.n_classes, rngs=nnx.Rngs(0))

    assert revision_of(builder(3)) == revision_of(builder(3)) != revision_of(builder(4))


def test_a_revision_is_the_same_in_another_process_and_on_other_lines():
    script = f"from {__name__} import ROUTES, revisions; print(*revisions('\\n' + ROUTES))"
    environment = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    other = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert other.stdout.split() == revisions(ROUTES)


def test_a_flax_module_is_told_by_its_weights():
    first, same, other = (revision_of(nnx.Linear(3, 2, rngs=nnx.Rngs(seed))) for seed in (0, 0, 1))
    assert first == same != other


def test_the_revision_of_a_named_route_changes_with_its_file(tmp_path):
    file = tmp_path / "edited.py"
    file.write_text("WIDTH = 1\ndef route(): ...")
    before = revision_of(f"{file}:route")
    assert revision_of(f"{file}:route") == before
    file.write_text("WIDTH = 2\ndef route(): ...")
    assert revision_of(f"{file}:route") != before


def test_a_route_that_cannot_be_read_is_never_taken_for_unchanged():
    route = {}
    route["itself"] = route
    assert revision_of(route) != revision_of(route)
