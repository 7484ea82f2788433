import pytest

from owcl_stream.perception.crops import WHOLE_FRAME
from owcl_stream.storage.regions import Regions

LEFT, TOP = (0, 0, 0.5, 1), (0, 0, 1, 0.5)


def test_the_operators_region_holds_until_the_option_changes(tmp_path):
    Regions(tmp_path / "regions.json").store("0", WHOLE_FRAME, LEFT)
    regions = Regions(tmp_path / "regions.json")
    assert regions.lookup("0", WHOLE_FRAME) == LEFT
    assert regions.lookup("0", TOP) == TOP
    assert regions.lookup("1", WHOLE_FRAME) == WHOLE_FRAME


@pytest.mark.parametrize(
    "text", [b"", b"\xff", b'{"0": {"region": [2, 0, 1, 1], "instead_of": [0, 0, 1, 1]}}']
)
def test_a_damaged_file_is_reported_and_ignored(tmp_path, caplog, text):
    (tmp_path / "regions.json").write_bytes(text)
    assert Regions(tmp_path / "regions.json").lookup("0", WHOLE_FRAME) == WHOLE_FRAME
    assert "regions.json cannot be used" in caplog.text
