"""What sources are called, and how they are told apart."""

import itertools
import json
import re

import httpx
import pytest

from owcl_stream import Stale
from owcl_stream.protocol import replies, requests, sockets
from owcl_stream.sources import naming
from owcl_stream.sources.spec import SourceSpec
from owcl_stream.storage.state import State
from tests import servers
from tests.command import Owcl, eventually
from tests.things import view, views

LEFT, TOP, WHOLE = [0, 0, 0.5, 1], [0, 0, 1, 0.5], [0, 0, 1, 1]


@pytest.fixture
def recorder():
    """One host with several cameras: the query says what each sees."""

    def respond(handler):
        seeds, colour = itertools.count(), handler.path.rpartition("=")[2]
        if colour == "locked":
            servers.send(handler, b"", 401)
        else:
            servers.camera(lambda: None if is_over else view(colour, next(seeds)))(handler)

    is_over = False
    with servers.serving(respond) as address:
        yield f"{address}/s3cret?sees="
        is_over = True


def regions(state, client):
    def region(name):
        address, request = State(state).address("control"), requests.GetPreview(name)
        return list(sockets.ask(address, request, replies.Preview, 60).region)

    return {beat.source: region(beat.source) for beat in eventually(client.sources)}


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("rtsp://nvr/cam?channel=1", "rtsp://nvr/cam?channel=2", False),
        ("rtsp://nvr/cam?channel=1", "RTSP://me:pw@NVR:554/cam?channel=1", True),
        ("http://nvr", "http://nvr:80/", True),
        ("rtsp://nvr/password=a_channel=1", "rtsp://nvr/password=a_channel=2", False),
        ("987", "/dev/video987", True),
        ("tests/../README.md", "README.md", True),
    ],
)
def test_a_source_is_the_same_however_it_is_written(first, second, is_same):
    specs = SourceSpec(first), SourceSpec(second)
    identities = [naming.identity(spec, naming.open_even_if_absent(spec)) for spec in specs]
    assert naming.is_same(*identities) == is_same


def test_cameras_on_one_host_keep_their_names_and_release_1s_regions(
    owcl, recorder, recognizer, state, client
):
    recognizer.status()
    old_name = recorder.partition("?")[0]
    stored = {old_name: LEFT, f"{old_name} #2": TOP, "rtsp://elsewhere/s3cret": LEFT}
    choices = {name: {"region": region, "instead_of": WHOLE} for name, region in stored.items()}
    (state / "regions.json").write_text(json.dumps(choices))
    red, blue = (f"--source={recorder}{colour}" for colour in ("red", "blue"))
    with owcl.running("run", "--no-console", red, blue):
        before = regions(state, client)
    assert list(before.values()) == [LEFT, TOP]
    assert "s3cret" not in str(before) + (state / "regions.json").read_text()
    with owcl.running("run", "--no-console", blue, red):
        assert list(regions(state, client).items()) == list(before.items())[::-1]


def test_named_sources_are_taught_from_and_a_failed_one_shows(
    recorder, bundle, recognizer, state, client, tmp_path
):
    (config := tmp_path / "owcl.toml").write_text(
        f"state = '{state}'\nmodel = '{bundle.folder}'\n"
        f"[run]\nsource = ['{recorder}locked']\nroi = '0,0,0.5,1'\n"
        f"[sources.door]\naddress = '{recorder}red'\nregion = {TOP}\n"
    )
    owcl, log = Owcl(config), tmp_path / "predictions.jsonl"
    with owcl.serving("run", "--metrics", 0, "--jsonl", log) as supervisor:
        monitor = eventually(lambda: re.search(r"at (\S+)/metrics", supervisor.said()))[1]
        failed = eventually(lambda: (beat := client.sources()[0]).failed and beat)
        assert (failed.state, "password is wrong" in failed.error) == ("down", True)
        assert regions(state, client) == {failed.source: LEFT, "door": TOP}
        eventually(lambda: client.latest("door") and client.status())

        def health():
            return httpx.get(f"{monitor}/health", trust_env=False)

        eventually(lambda: health().json()["problems"] == [failed.error])
        assert health().status_code == 503
        with pytest.raises(Stale, match="password is wrong"):
            next(client.predictions())

        teach = ["teach", "--seconds", 0.3, "--source"]
        assert "watching door" in owcl.run(*teach, "door", "--label", "red").stderr
        owcl(*teach, f"{recorder}blue", "--label", "blue")  # another camera of the same recorder
        shown = [httpx.get(f"{monitor}/metrics", trust_env=False).text, repr(client.sources())]
        supervisor.terminate()
        assert supervisor.wait() == 1
        assert supervisor.said().splitlines()[-1] == f"owcl: {failed.error}"
        assert "s3cret" not in "".join([*shown, supervisor.said(), log.read_text()])
    for colour in ("red", "blue"):
        assert recognizer.classify(views(colour)[0]).nearest == colour
