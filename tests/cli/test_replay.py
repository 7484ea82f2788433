import hashlib
import json
import re
import shutil

import pytest

from owcl_stream import OwclError
from owcl_stream.sources.core50 import Core50
from owcl_stream.tools import download
from owcl_stream.tools.replay import plan
from owcl_stream.tools.replay.operator import GivenLabel
from owcl_stream.tools.replay.report import effort
from tests import servers
from tests.things import save_core50


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return save_core50(tmp_path_factory.mktemp("data") / "core50")


@pytest.fixture(scope="module")
def archive(root):
    shutil.make_archive(root, "zip", root.parent, root.name)
    return root.with_suffix(".zip").read_bytes()


def test_a_replay_is_taught_as_it_plays_and_scored_on_another_session(owcl, root, state):
    done = owcl.run("replay", root, "--operator", "auto", "--fps", 8)
    report = json.loads(done.stdout)
    assert re.search(r"weighed, by frame.*playing it again.*--scenario kiro", done.stderr, re.S)
    assert (report["teach_sessions"], report["test_sessions"]) == ([1, 2], [3])
    assert (report["known_frames"], report["unknown_frames"]) == (36, 36)
    assert 3 <= report["labels_spent"] <= report["budget"]
    assert report["mean"] > 0.9
    assert min(report["fps"], report["label_to_effect_ms"], report["longest_pause_ms"]) > 0
    assert not state.exists()
    published = report["compared_with"]
    assert (report["head"], published["head"]) == ("weighed", "published")
    assert 3 <= published["labels_spent"] <= report["budget"]
    assert (published["known_sightings"], published["unknown_sightings"]) == (3, 3)
    assert report["sighting_mean"] == 1
    assert report["mean"] > published["mean"]


def test_a_late_operator_needs_one_action_for_both_sightings_of_an_object(owcl, root):
    (report,) = owcl("replay", root, "--operator", "late", "--no-compare")
    assert (report["classes_learned"], report["actions_per_class"]) == (3, 1)
    assert (report["group_purity"], report["label_to_effect_ms"]) == (1, None)


def test_purity_counts_frames_and_actions_count_labels():
    groups = [
        ("cup", 30, 30),
        ("cup", 10, 6),
        ("pen", 10, 9),
        ("pen", 5, 5, "cup"),
        ("pen", 5, 5, "pen"),
    ]
    given = [GivenLabel(0, 1, *group) for group in groups]
    assert effort(given) == {
        "labels_spent": 5,
        "reviewed": 2,
        "corrected": 1,
        "group_purity": 0.9,
        "classes_learned": 2,
        "actions_per_class": 1.5,
    }


def test_with_no_labels_everything_is_unknown(owcl, root):
    (report,) = owcl("replay", root, "--budget", 0, "--classes", "category")
    assert sorted(report["taught"] + report["withheld"]) == ["can", "cup", "pen"]
    assert (report["labels_spent"], report["unknown_flagged"], report["mean"]) == (0, 1, 0.5)


def test_the_budget_is_kept(owcl, root, state):
    (report,) = owcl("replay", root, "--budget", 1, "--state", state)
    assert report["labels_spent"] == len(owcl("history")) == 1


def test_withheld_objects_and_scored_sessions_are_never_taught(root):
    script = plan.make(data := Core50(root), "object", [], [2], seed=3)
    assert {session for session, _ in script.teaching} == {1, 3}
    assert {data.object_names()[number] for _, number in script.teaching} == set(script.taught)
    assert not set(script.taught) & set(script.withheld)
    with pytest.raises(OwclError, match="need separate sessions"):
        plan.make(data, "object", [1, 2], [2], seed=0)


def test_core50_is_downloaded_on_request(owcl, archive, tmp_path):
    with servers.serving(lambda handler: servers.send(handler, archive)) as url:
        (report,) = owcl("replay", tmp_path / "new", "--download", "--url", url, "--no-compare")
    assert (tmp_path / "new" / "core50_128x128.zip").read_bytes() == archive
    assert report["known_frames"] == 36


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_an_interrupted_download_resumes(archive, tmp_path, supports_ranges):
    starts = []

    def respond(handler):
        starts.append(start := int(handler.headers["Range"].removeprefix("bytes=").rstrip("-")))
        if len(starts) == 1:
            servers.send(handler, archive[:5000], length=len(archive))
        else:
            servers.send(handler, *((archive[start:], 206) if supports_ranges else (archive,)))

    with servers.serving(respond) as url:
        with pytest.raises(OwclError, match="run the command again"):
            download.fetch("core50", tmp_path, url)
        assert download.fetch("core50", tmp_path, url).read_bytes() == archive
        download.fetch("core50", tmp_path, url)
    assert starts == [0, 4999]


def test_a_wrong_checksum_is_an_error_from_the_authors_and_a_warning_from_a_mirror(
    archive, tmp_path, monkeypatch, caplog
):
    with servers.serving(lambda handler: servers.send(handler, archive)) as url:
        local = download.ARCHIVES["core50"]._replace(url=f"{url}/core50.zip")
        monkeypatch.setitem(download.ARCHIVES, "core50", local)
        with pytest.raises(OwclError, match="wrong checksum"):
            download.fetch("core50", tmp_path)
        assert not list(tmp_path.iterdir())
        assert download.fetch("core50", tmp_path / "subset", url).read_bytes() == archive
        assert "checksum differs" in caplog.text
        caplog.clear()
        correct = local._replace(checksum=hashlib.md5(archive).hexdigest())
        monkeypatch.setitem(download.ARCHIVES, "core50", correct)
        for folder, mirror in (("authors", None), ("mirror", url)):
            assert download.fetch("core50", tmp_path / folder, mirror).read_bytes() == archive
        assert not caplog.text


def test_a_web_page_in_place_of_the_zip_is_not_kept(tmp_path):
    with (
        servers.serving(lambda handler: servers.send(handler, b"<html>")) as url,
        pytest.raises(OwclError, match="did not give a zip"),
    ):
        download.fetch("core50", tmp_path, url)
    assert not list(tmp_path.iterdir())
