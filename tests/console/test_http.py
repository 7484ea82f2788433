"""The HTTP API, and who may use it."""

import base64
import socket
import stat
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema
import pytest
from openapi_spec_validator import validate
from playwright.sync_api import expect

from owcl_stream.storage.state import State
from tests import servers
from tests.browser import button
from tests.command import connect, eventually
from tests.things import save, view
from tests.tiny import WIDTH

LESSON = {"label": "mug", "embeddings": [[1.0] * WIDTH]}


@pytest.fixture
def http(owcl, recognizer):
    with owcl.serving("console", "--port", 0) as console, connect(console.address) as http:
        assert console.address.startswith("http://127.0.0.1:")
        yield http


def test_every_route_answers_as_the_openapi_description_says(pipeline, client, tmp_path):
    http, called = connect(pipeline.address), set()
    validate(description := http.get("/openapi.json").json())

    def check(value, part):
        schema = part["content"]["application/json"]["schema"]
        jsonschema.validate(value, schema | {"components": description["components"]})

    def call(name, status=200, **fields):
        operation = description["paths"][f"/api/{name}"]["post"]
        check(fields, operation["requestBody"])
        response = http.post(f"/api/{name}", json=fields)
        assert response.status_code == status, response.text
        check(response.json(), operation["responses"][str(status)])
        called.add(f"/api/{name}")
        return response.json()

    source = call("sources")["sources"][0]["heartbeat"]["source"]
    moment = call("preview", source=source)["prediction"]["captured_at"]
    clips = call("capture", source=source, since=moment, until=moment)["clips"]
    assert call("capture", source=source, since=0, until=1)["clips"] == []
    call("set_region", source=source, region=[0, 0, 0.5, 1])
    call("set_region", 422, source=source, region=[0.6, 0, 0.5, 1])
    call("dismiss", sightings=[eventually(lambda: call("unknowns")["groups"])[0]["id"]])
    image = base64.b64encode(save(tmp_path / "a.png", view("blue")).read_bytes()).decode()
    receipt = call("teach", id="once", label="mug", clips=clips, images=[image])
    assert call("teach", id="once", label="mug", clips=clips, images=[image]) == receipt
    ids = [sample["id"] for sample in call("samples", label="mug")["samples"]]
    assert call("images", samples=ids)["images"][ids[0]] == clips[0][0]["image"]
    call("review", label="mug")
    call("similar", to=ids[0])
    call("relabel", samples=ids[:1], label="pen")
    call("rename", label="pen", to="can")
    call("merge", label="can", into="mug")
    call("forget", label="mug")
    call("undo")
    kept = call("capture", source=source, since=0, until=moment + 3600, keep=True)
    call("ignore", recording=kept["id"])
    assert call("ignore", 422, recording="expired")["code"] == "not_found"
    call("ignore", clips=clips)
    call("mark_unknown", clips=clips)
    call("adapt", clips=clips)
    assert "no text encoder" in call("describe", 422, labels=["mug"])["cause"]
    assert call("add_object", 422, source=source, box=[0, 0, 9, 9])["code"] == "conflict"
    for name in ("classes", "history", "status", "versions", "seen", "to_review"):
        call(name)
    assert called == set(description["paths"])


def test_a_bad_request_gets_a_one_line_error_with_a_code_and_changes_nothing(http, recognizer):
    as_json, too_much = {"Content-Type": "application/json"}, [bytes(2**20)] * 49
    for request, status, cause in [
        ({"json": LESSON | {"lable": "x"}}, 422, "lable"),
        ({"json": LESSON | {"label": " "}}, 422, "empty"),
        ({"json": LESSON | {"id": "a\n"}}, 422, "id"),
        ({"json": LESSON | {"type": "purge"}}, 422, "purge"),
        ({"json": LESSON | {"protocol": 10**30}}, 422, ""),
        ({"json": {"label": "x", "images": ["not base64!"]}}, 422, "base64"),
        ({"content": b'{"label": "\xff"}', "headers": as_json}, 422, "UTF-8"),
        ({"content": b"[" * 100_000, "headers": as_json}, 422, "malformed"),
        ({"content": b"".join(too_much), "headers": as_json}, 413, "48 MiB"),
        ({"content": iter(too_much), "headers": as_json}, 413, "48 MiB"),
        ({"data": {"label": "mug"}}, 415, "application/json"),
    ]:
        response = http.post("/api/teach", **request)
        assert response.status_code == status, response.text
        error = response.json()
        assert cause in error["message"]
        assert "\n" not in error["message"]
        assert error["message"] == "; ".join(filter(None, [error["cause"], error["hint"]]))
        assert error["code"] == ("over_limit" if status == 413 else "invalid")
    assert http.post("/api/purge", json={"label": "mug"}).status_code == 405
    assert recognizer.history() == []


def test_nothing_is_served_without_the_token_even_on_loopback(http, recognizer):
    anonymous, rebound = connect(str(http.base_url)), f"rebound.example:{http.base_url.port}"
    description = anonymous.get("/openapi.json").json()
    assert description["security"] == [{"token": []}]
    for headers in [
        {},
        {"Authorization": "Bearer"},
        {"Authorization": "Bearer None"},
        {"Host": rebound},
        {"Host": rebound, "Origin": f"http://{rebound}"},
    ]:
        for path in description["paths"]:
            assert anonymous.post(path, json=LESSON, headers=headers).status_code == 401
    assert anonymous.post("/api/classes", json={}).json()["code"] == "unauthorized"
    assert recognizer.history() == []


def test_a_foreign_origin_is_refused(http, recognizer):
    port = http.base_url.port
    for headers in [
        {"Origin": "http://site.example"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
    ]:
        assert http.post("/api/teach", json=LESSON, headers=headers).status_code == 403
        assert http.get("/", headers=headers).status_code == 403
    assert recognizer.history() == []
    for host in (f"localhost:{port}", "[::1]:8000"):  # as through a tunnel
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert http.post("/api/teach", json=LESSON, headers=headers).status_code == 200


def test_another_site_in_the_browser_can_neither_teach_nor_watch(http, recognizer, browser):
    attempt = """async ([address, lesson]) => {
        const headers = {"Content-Type": "application/json"};
        const read = [];
        for (const mode of ["cors", "no-cors"]) for (const type of ["teach", "classes"]) {
            const request = {method: "POST", mode, headers, body: JSON.stringify(lesson)};
            read.push(await fetch(`${address}/api/${type}`, request).then(r => r.text(), () => ""));
        }
        const frame = document.body.appendChild(document.createElement("iframe"));
        await new Promise(loaded => Object.assign(frame, {onload: loaded, src: address}));
        return read.join("");
    }"""
    with servers.serving(lambda handler: servers.send(handler, b"<p>another site")) as site:
        page = browser.new_page()
        page.goto(site)
        assert page.evaluate(attempt, [str(http.base_url).rstrip("/"), LESSON]) == ""
        assert page.frames[1].locator("#top").count() == 0
        page.close()
    assert recognizer.history() == []


def test_a_token_is_made_required_and_kept(owcl, recognizer, state, visit):
    with owcl.serving("console", "--host", "0.0.0.0", "--port", 0) as console:
        token = console.address.partition("#token=")[2]
        address = f"http://127.0.0.1:{urlsplit(console.address).port}/"
        for given, status in [("", 401), ("Bearer wrong", 401), (f"Bearer {token}", 200)]:
            headers = {"Authorization": given, "Host": "robot.example"}
            assert (
                connect(address).post("/api/classes", json={}, headers=headers).status_code
                == status
            )

        page = visit(f"{address}#token={token}")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        assert token not in page.url
        page = visit(address)
        for typed, then in [("wröng 猫", "not this robot's"), (token, "Nothing is waiting")]:
            page.get_by_label("Token").fill(typed)
            button(page, "Open").click()
            expect(page.get_by_text(then)).to_be_visible()
        expect((page := visit(address)).get_by_label("Token")).to_be_visible()
        page.goto(f"{address}#token={token}")  # pasted into a locked page, which is not reloaded
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert stat.S_IMODE(State(state).token.stat().st_mode) == 0o600
    with owcl.serving("console", "--host", "0.0.0.0", "--port", 0) as again:
        assert again.address.endswith(f"#token={token}")
    assert again.returncode == 0


def test_a_console_needs_no_more_than_the_pipelines_two_sockets(owcl, pipeline, state, tmp_path):
    (far := tmp_path / "far").mkdir()
    for name in ("learner", "control"):
        link, target = (State(path).address(name).removeprefix("ipc://") for path in (far, state))
        Path(link).symlink_to(target)
    token = "a-token-of-my-own"
    with owcl.serving("console", "--state", far, "--port", 0, "--token", token) as console:
        http = connect(console.address.partition("#")[0])
        headers = {"Authorization": f"Bearer {token}"}
        assert http.post("/api/sources", json={}).status_code == 401
        assert http.post("/api/sources", json={}, headers=headers).json()["sources"]
        assert http.post("/api/teach", json=LESSON, headers=headers).json()["head_version"] == 1


def test_a_port_that_is_taken_is_refused_unless_there_is_no_console(owcl, state, tmp_path):
    run = ["run", "--source", save(tmp_path / "a.png", view("red"))]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run += ["--port", taken.getsockname()[1]]
        assert "in use; choose another" in owcl.refuses(*run)
        assert not state.exists()
        assert "the console is at" not in owcl.run(*run, "--no-console").stderr
    assert "12 to 200" in owcl.refuses(*run, "--token", "")
    assert "no state" in owcl.refuses("console", "--state", tmp_path / "mistyped")
