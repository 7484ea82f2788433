import sqlite3
from contextlib import closing

import pytest

from owcl_stream import OwclError, Recognizer
from owcl_stream.storage.schema import FORMAT


def test_a_newer_format_is_refused(recognizer, state):
    with closing(sqlite3.connect(state / "store.sqlite")) as store:
        store.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(OwclError, match="upgrade owcl"):
        Recognizer(state)


def test_a_damaged_store_is_named_and_left_as_it_is(state, bundle):
    state.mkdir()
    (state / "store.sqlite").write_bytes(b"damaged" * 999)
    with pytest.raises(OwclError, match=r"store\.sqlite cannot be used"):
        Recognizer(state, model=bundle.folder)
    assert (state / "store.sqlite").read_bytes() == b"damaged" * 999
