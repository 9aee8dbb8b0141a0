import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field

from sagnac.errors import SagnacError
from sagnac.settings import Settings, parse_assignments, read_toml, resolve, to_toml


class Fading(Settings):
    severity: float = Field(0.5, ge=0, le=1, description="0 to 1")
    depth_db: float | None = Field(None, description="dB")


class Scenario(Settings):
    name: str = "a"
    band_hz: tuple[float, float] = (1.0, 2.0)
    fading: Fading = Fading()
    sites: dict[str, Fading] = Field(default_factory=dict)


@given(st.text(st.characters(codec="utf-8"), max_size=8), st.floats(0, 1))
def test_shown_toml_reads_back_equal(name, severity):
    settings = Scenario(name=name, fading=Fading(severity=severity), sites={"x y": Fading(depth_db=3)})
    assert resolve(Scenario, tomllib.loads(to_toml(settings)), None, "file") == settings


def test_an_assignment_changes_one_key_and_keeps_its_neighbours():
    overrides = parse_assignments(["fading.severity = 1", "name=direct", "band_hz=[3, 4]"])
    settings = resolve(Scenario, {"fading": {"depth_db": 20}}, overrides, "file")
    assert settings == Scenario(name="direct", band_hz=(3, 4), fading=Fading(severity=1, depth_db=20))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("fading.severity=1.5", "s.toml: fading.severity is 1.5; it must be between 0 and 1"),
        ("fading.severty=1", "fading.severty is not a setting; did you mean severity?"),
        ("sites.a.depth=1", "did you mean depth_db?"),
        ("fading.severity=nan", "finite"),
        ("fading.severity=0,5", "fading.severity is '0,5'"),
        ("fading.severity", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named_with_its_remedy(assignment, message):
    with pytest.raises(SagnacError) as error:
        resolve(Scenario, {}, parse_assignments([assignment]), "s.toml")
    assert message in str(error.value)


def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path):
    (tmp_path / "s.toml").write_bytes(b"\xef\xbb\xbf[fading]\r\nseverity = 1\r\n")
    assert read_toml(tmp_path / "s.toml") == {"fading": {"severity": 1}}
