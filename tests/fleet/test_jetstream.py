"""A fleet's mode, and writes that are under way, on a real NATS server."""

import asyncio

import nats
import pytest
from nats.js.errors import APIError

from owcl_stream import OwclError, Recognizer
from owcl_stream.services.bridges.fleet.jetstream import JetStreamStore
from owcl_stream.services.bridges.fleet.replica import LocalReplica
from owcl_stream.services.bridges.fleet.synchronizer import Synchronizer
from owcl_stream.services.settings import FleetSettings
from tests.command import eventually
from tests.fleet.broker import NatsServer
from tests.fleet.robots import ROWS, Robot
from tests.things import views


@pytest.fixture
def server(tmp_path):
    with NatsServer(tmp_path).start() as server:
        yield server


def with_store(server, work):
    async def connected():
        async with await nats.connect(server.url()) as connection:
            await (store := JetStreamStore(connection)).create()
            return await work(store)

    return asyncio.run(connected())


@pytest.fixture
def lessons(bundle, tmp_path):
    teacher = Robot(tmp_path / "teacher", bundle, "teacher")
    teacher.teach("a", embeddings=ROWS[:1]), teacher.teach("b", embeddings=ROWS[1:2])
    return teacher.lessons()


@pytest.mark.parametrize("other_write", [b"theirs", None])
def test_a_write_that_is_under_way_is_waited_for_and_repeated_if_it_fails(server, other_write):
    """A stand-in gives the first answers of a replicated stream, which Debian's server lacks."""

    async def work(store):
        if other_write:
            await store.put_sample("id", other_write)
        publish, answers = store._js.publish, [APIError(code=400, err_code=10164)] * 2

        async def replicated(*arguments, **options):
            if answers:
                raise answers.pop()
            return await publish(*arguments, **options)

        store._js.publish = replicated
        await store.put_sample("id", b"ours")
        return await store.sample("id")

    assert with_store(server, work) == (other_write or b"ours")


@pytest.mark.parametrize("whole_frame", [False, True])
def test_the_first_valid_lesson_decides_the_mode(server, lessons, state, whole_frame):
    """Both robots found the server empty, and sent a lesson."""

    async def read(store, mode):
        replica = LocalReplica(FleetSettings(str(state), server.url()))
        await Synchronizer(replica, store, mode)._read_lessons()
        return [entry.record for entry in replica.arrived.values()], replica.malformed

    async def work(store):
        await store.put_lesson(b"malformed", not whole_frame)
        await store.put_lesson(lessons[0], whole_frame)
        await store.put_lesson(lessons[1], not whole_frame)
        assert await read(store, whole_frame) == (lessons[:1], {"lesson 1", "lesson 3"})
        with pytest.raises(OwclError, match="--whole-frame" if whole_frame else "--objects"):
            await read(store, not whole_frame)

    with_store(server, work)


def test_a_robot_in_another_mode_shares_nothing_and_says_why(
    server, lessons, object_bundle, owcl, camera, state, client
):
    with_store(server, lambda store: store.put_lesson(lessons[0]))  # as earlier releases do
    Recognizer(state, model=object_bundle.folder).teach("red", views("red"))
    options = "--source", camera.address, "--model", object_bundle.folder, "--fleet", server.url()
    with owcl.running("run", "--no-console", *options):
        cause = "the fleet judges whole frames, but this robot finds objects"
        eventually(lambda: (fleet := client.status().fleet) and cause in str(fleet.error))
        assert [lesson.robot for lesson in client.history()] == [client.status().robot]
    assert server.call(lambda js: js.stream_info("owcl-lessons")).state.messages == 1
    assert server.call(lambda js: js.stream_info("owcl-samples")).state.messages == 0
