"""Other users cannot read exported images, or the folders created for them."""

import os
import stat

import pytest

from tests.command import eventually
from tests.things import views


@pytest.fixture(autouse=True)
def _permissive_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_exported_and_shared_images_are_private(owcl, recognizer, client, camera, tmp_path):
    recognizer.teach("green", views("green"))
    with owcl.running("run", "--source", camera.address, "--no-console"):
        eventually(client.unknowns)
    (out := tmp_path / "out").mkdir()
    (out / f"{recognizer.samples('green')[0].id}.jpg").write_text("an earlier export")
    owcl("samples", "green", "--export", out)
    owcl("unknowns", "--export", out / "new" / "unknowns")
    owcl("share", out / "all.owcl")
    owcl("share", out / "other" / "classes", "--folders")
    for pattern in ("*.jpg", "new/unknowns/*/*.jpg", "all.owcl", "other/classes/green/*.jpg"):
        assert {mode(file) for file in out.glob(pattern)} == {0o600}, pattern
    assert {mode(path) for path in out.rglob("*") if path.is_dir()} == {0o700}
    assert mode(out) == 0o755  # it is the user's own
