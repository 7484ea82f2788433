import itertools
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from owcl_stream import Client, Recognizer
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL
from tests import bundles, servers, tiny
from tests.command import Owcl
from tests.things import view

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _leave_the_users_own_state_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "user-data"))
    for variable in ("OWCL_CONFIG", "OWCL_FLEET", "OWCL_MQTT", "OWCL_TOKEN", "NOTIFY_SOCKET"):
        monkeypatch.delenv(variable, raising=False)
    for variable in ("ROS_LOCALHOST_ONLY", "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_STATIC_PEERS"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture(scope="session")
def tiny_vit(tmp_path_factory):
    return tiny.save_vit(tmp_path_factory.mktemp("vit"))


@pytest.fixture(scope="session")
def bundle(request, tmp_path_factory):
    return bundles.handed_over("tiny") or bundles.of_vit(
        request.getfixturevalue("tiny_vit"), tmp_path_factory.mktemp("bundle")
    )


@pytest.fixture(scope="session")
def object_bundle(bundle, tmp_path_factory):
    """The tiny ViT with a finder for the colours, as in `things.scene`."""
    return bundles.with_finder(bundle, tmp_path_factory.mktemp("objects") / "bundle")


@pytest.fixture(scope="session")
def other_bundle(tmp_path_factory):
    return bundles.handed_over("other") or bundles.of_onnx(tmp_path_factory.mktemp("other"))


@pytest.fixture(scope="session")
def tiny_siglip(tmp_path_factory):
    return tiny.save_siglip(tmp_path_factory.mktemp("siglip"))


@pytest.fixture(scope="session")
def word_bundle(request, tmp_path_factory):
    """A bundle with a text encoder, which knows the names of the colours."""
    return bundles.handed_over("words") or bundles.of_siglip(
        request.getfixturevalue("tiny_siglip"), tmp_path_factory.mktemp("words")
    )


@pytest.fixture(scope="session")
def default_bundle():
    """The real model. It is downloaded and exported once, into the user's cache."""
    return locate.bundle(DEFAULT_MODEL)


@pytest.fixture(scope="session")
def data():
    folder = Path(os.getenv("OWCL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"there are no real images at {folder}; name them with OWCL_TEST_DATA")
    return folder


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def recognizer(state, bundle):
    return Recognizer(state, model=bundle.folder)


@pytest.fixture
def owcl(state, bundle, tmp_path):
    """The real command, set by a configuration file to the tiny ViT and the test's state."""
    config = tmp_path / "test-defaults.toml"
    config.write_text(f"state = '{state}'\nmodel = '{bundle.folder}'\n")
    return Owcl(config)


@pytest.fixture
def client(state):
    return Client(state)


class Camera:
    def __init__(self):
        self.sees, self._seeds = "red", itertools.count()
        self.is_still = False

    def next_image(self):
        return self.sees and view(self.sees, 0 if self.is_still else next(self._seeds))


@pytest.fixture
def camera():
    """A network camera. It shows the thing that `sees` names, and is down while that is None."""
    camera = Camera()
    with servers.serving(servers.camera(camera.next_image)) as camera.address:
        yield camera
        camera.sees = None
