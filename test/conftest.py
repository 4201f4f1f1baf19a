import os

import pytest
from hypothesis import settings

from support import DATA, run, write_spot_model

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    for item in items:
        if {"ros", "simulated", "data"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip(f"the real photos and logs are not in {DATA}")
    return DATA


@pytest.fixture(scope="session")
def spot_model(tmp_path_factory):
    return write_spot_model(tmp_path_factory.mktemp("spot"))


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """A rendered flight past two towers."""
    folder = tmp_path_factory.mktemp("simulated")
    assert run("simulate", "--seed", 5, "--towers", 2, "--out", folder).returncode == 0
    return folder


@pytest.fixture(scope="session")
def ros():
    from defect_perception.nodes.runtime import ros_context

    with ros_context([]):
        yield


@pytest.fixture
def harness(ros):
    from defect_perception.nodes.trials.harness import Harness

    harness = Harness()
    yield harness
    harness.close()


@pytest.fixture
def start(harness, spot_model, tmp_path):
    def start(on=harness, **changes):
        parameters = {"model": str(spot_model), "record_dir": str(tmp_path / "records"), **changes}
        with (tmp_path / "log").open("ab") as log:
            return on.start_perception(parameters, log)

    return start
