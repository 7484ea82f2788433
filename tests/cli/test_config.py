import pytest

from tests.command import Owcl
from tests.things import save_folder, views


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_file_gives_options_and_the_command_line_overrides_them(
    tmp_path, bundle, state, start, newline
):
    three, two = (
        save_folder(tmp_path / "é", views("red", 3)),
        save_folder(tmp_path / "b", views("red", 2)),
    )
    text = f"{start}state = '{state}'\nmodel = '{bundle.folder}'\n[run]\nsource = ['{three}']\n"
    (config := tmp_path / "owcl.toml").write_text(text, "utf-8", newline=newline)
    assert len(Owcl()("run", "--config", config)) == 3
    assert len(Owcl()("--config", config, "run", "--source", two)) == 2
    assert (state / "store.sqlite").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"stat = 'x'", "unknown key 'stat'; did you mean 'state'"),
        (b"[run]\nsauce = '0'", "unknown key 'run.sauce'"),
        (b"[rnu]\nsource = '0'", "unknown key 'rnu'"),
        (b"source = '0'", "belongs in a command's table"),
        (b"state = [1]", "takes text or a number"),
        (b"[sources.gate]\nadress = '0'", "unknown key 'adress'; did you mean 'address'"),
        (b"[sources.gate]\nregion = '0,0,1,1'", "missing required field `address`"),
        (b"[sources.gate]\naddress = 0\nregion = [0, 0, 2, 1]", "not inside the frame"),
        (b"[sources.1]\naddress = 0", "starts with a letter"),
        (b"[sources]\ngate = '0'", "[sources.NAME]"),
        (b"state =", "not valid TOML"),
        ("state = 'x'".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_and_its_file_are_named_by_any_command(tmp_path, text, cause):
    (config := tmp_path / "owcl.toml").write_bytes(text)
    message = Owcl(config).refuses("classes")
    assert cause in message
    assert str(config) in message
