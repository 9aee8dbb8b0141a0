"""One tiny run of each study, on one instrument, so that the simulator and the features compile once."""

import pytest

import sagnac
from tests.bench.studies.tiny import FADING, TRANSFER, long_tail_data, long_tail_settings


@pytest.fixture(scope="session")
def fading_run(tmp_path_factory):
    return sagnac.study("fading", output=tmp_path_factory.mktemp("fading") / "run", routes="stft-svm", settings=FADING)


@pytest.fixture(scope="session")
def long_tail_run(tmp_path_factory):
    output = tmp_path_factory.mktemp("long-tail") / "run"
    return sagnac.study("long-tail", long_tail_data(), output, routes="stft-svm", settings=long_tail_settings())


@pytest.fixture(scope="session")
def background():
    """Stands for a site that has recorded no event yet."""
    counts = {f"classes.{name}.count": 0 for name in ("dig", "knock", "water", "shake", "walk")}
    instrument = {key: value for key, value in TRANSFER.items() if key.startswith(("instrument.", "recordings."))}
    return sagnac.simulate("paper", segments=12, seed=0, settings=instrument | counts)


@pytest.fixture(scope="session")
def transfer_run(background, tmp_path_factory):
    output = tmp_path_factory.mktemp("transfer") / "run"
    return sagnac.study("transfer", background, output, routes="stft-svm", settings=TRANSFER)


@pytest.fixture(params=["fading_run", "long_tail_run", "transfer_run"])
def any_run(request):
    return request.getfixturevalue(request.param)
