from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from owcl_stream import OwclError
from owcl_stream.sources.logins import Login, encoded, parse, without_secrets
from owcl_stream.sources.spec import SourceSpec, open_source
from tests.programs import program


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("rtsp://cam:554/a", "rtsp://cam:554"),
        ("mqtt://me:a#b@c/d? e%@broker:1883", "mqtt://broker:1883"),
        ("nats://to/ken@one:4222", "nats://one:4222"),
        ("nats://a:b c@one, nats://d:e@two", "nats://one, nats://two"),
        ("http://me:pw@[::1]:80/a?key=k failed", "http://[::1]:80 failed"),
        ("rtsp://cam/user=me_password=pw_channel=1", "rtsp://cam"),
        ("ipc:///tmp/frames", "ipc:///tmp/frames"),
        ("http://cam/a?pwd=se@cret", "http://…"),
    ],
)
def test_secrets_are_left_out(text, shown):
    assert without_secrets(text) == shown


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        (" MQTTS://Hub.local/\r\n", ("mqtts", "hub.local", None, None, None, "")),
        ("nats://token@[::1]:99", ("nats", "::1", 99, "token", None, "")),
        ("mqtt://me@home:a#b@c/d?e:@hub:1", ("mqtt", "hub", 1, "me@home", "a#b@c/d?e:", "")),
        ("tls://m%3Ae:100%%40%2540@hub/a?b", ("tls", "hub", None, "m:e", "100%@%40", "/a?b")),
    ],
)
def test_a_server_address_is_parsed_as_people_write_it(url, parts):
    assert parse(url) == Login(*parts)


def test_a_login_prints_no_secret():
    assert "s3cret" not in repr(parse("nats://s3cret:s3cret@hub/s3cret"))


@pytest.mark.parametrize(
    "url", ["s3cret", "a://", "a://u:s3cret", "a://u:s3cret@h:65536", "a://h:0", "a://s3cret\0@h"]
)
def test_a_malformed_server_address_is_refused_without_being_shown(url):
    with pytest.raises(OwclError, match="malformed") as refusal:
        parse(url)
    assert "s3cret" not in str(refusal.value)


@given(st.text("xz1#@/?% :!&='\"\\é\t", max_size=12).filter(lambda text: "%11" not in text))
def test_any_password_arrives_whole_or_is_refused_and_is_never_shown(password):
    url = f"rtsp://me@home:{password}@cam:554/a?b=c"
    assert without_secrets(url) in ("rtsp://cam:554", "rtsp://…")
    try:
        parts = urlsplit(encoded(url))
    except OwclError as error:
        assert "%2F" in str(error)
        assert {"/", "?"} & set(password)
    else:
        assert (unquote(parts.username), unquote(parts.password)) == ("me@home", password)
        assert (parts.hostname, parts.port, parts.path, parts.query) == ("cam", 554, "/a", "b=c")
        assert open_source(SourceSpec(url)).name == "rtsp://cam:554"


@pytest.mark.parametrize("url", ["rtsp://me:a%23b%25@cam/a", "http://cam/a@2x", "rtsp://cam:1/a"])
def test_an_address_that_is_right_is_left_as_it_is(url):
    assert encoded(url) == url


@pytest.mark.parametrize(
    "url",
    ["http://me:secret@cam/a?to=me@elsewhere", "rtsp://me:123/secret@cam", "http://cam:80/a@2x"],
)
def test_an_address_that_could_name_two_hosts_is_refused(url):
    with pytest.raises(OwclError, match="%40") as refusal:
        open_source(SourceSpec(url))
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "login",
    [
        "location=rtsp://me:se'c r#t@cam/a",
        "location=rtsp://cam/a user-pw=se@cret",
        'location=rtsp://cam/a user-pw="se cret"',
        "location=rtsp://cam/se cret?a=b",
        r"location=rtsp://cam/a proxy-pw=se\ cret",
    ],
)
def test_a_pipelines_name_holds_no_password(login):
    program("gst-launch-1.0")
    source = open_source(SourceSpec(f"rtspsrc {login} latency=0 ! decodebin"))
    assert source.name == "rtspsrc location=rtsp://cam latency=0 ! decodebin"


@pytest.mark.parametrize(
    "where",
    [
        *("me:secret@cam/secret", "rtsp:/me:secret@cam", "rtps://me:se cret@cam/secret"),
        *("rtsp:/cam/secret", "10.0.0.5/secret", "cam:554/secret", "rtsp://me:secret/a"),
    ],
)
def test_a_mistyped_address_is_refused_without_its_password(where):
    with pytest.raises(OwclError, match="rtsp://") as refusal:
        open_source(SourceSpec(where))
    assert "cret" not in str(refusal.value)
