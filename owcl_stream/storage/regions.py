"""The regions that an operator has set. They survive a restart, unless `--roi` changes.

The file holds no address, as one may be secret. It holds keyed hashes, and their random key.
"""

import hmac
import logging
import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec

from owcl_stream.domain.errors import OwclError, reason
from owcl_stream.perception.crops import Region, check_region
from owcl_stream.storage.state import private

log = logging.getLogger(__name__)


class _Choice(msgspec.Struct, frozen=True):
    region: Region
    instead_of: Region  # the one that the options gave at the time


class _File(msgspec.Struct, frozen=True):
    format: Literal[2]
    key: str
    regions: dict[str, _Choice]  # by the digest of a source


class Regions:
    def __init__(self, path: Path) -> None:
        self._path, self._key = path, secrets.token_hex(16)
        self._choices: dict[str, _Choice] = {}
        self._is_saved = False
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
            if isinstance(stored.get("format"), int):
                file = msgspec.convert(stored, _File)
                self._key, choices, self._is_saved = file.key, file.regions, True
            else:  # release 1's, by the source's name
                named = msgspec.convert(stored, dict[str, _Choice])
                choices = {self.digest(name): choice for name, choice in named.items()}
            for choice in choices.values():
                check_region(choice.region)
            self._choices = choices
        except FileNotFoundError:
            pass
        except (OSError, OwclError, ValueError) as error:
            log.warning("%s cannot be used (%s); set the regions again", path, reason(error))

    def digest(self, text: str) -> str:
        """A keyed hash, so that nobody without the key can test a guess of the text."""
        return hmac.new(self._key.encode(), text.encode(), "sha256").hexdigest()

    def lookup(self, source: str, given: Region, formerly: Sequence[str] = ()) -> Region:
        """The source's stored region, or `given`. One stored under a former name is moved."""
        own = self.digest(source)
        for former in map(self.digest, formerly):
            if former != own and former in self._choices:
                self._choices.setdefault(own, self._choices.pop(former))
                self._is_saved = False
        choice = self._choices.get(own)
        return choice.region if choice and choice.instead_of == given else given

    def store(self, source: str, given: Region, region: Region) -> None:
        self._choices[self.digest(source)] = _Choice(region, given)
        self._write()

    def save(self) -> None:
        """Write the file if it is out of date. A full disk is only logged."""
        try:
            if not self._is_saved:
                self._write()
        except OSError as error:
            log.warning("%s was not written: %s", self._path, reason(error))

    def _write(self) -> None:
        partial = self._path.with_suffix(".partial")
        with private(partial).open("wb") as file:
            file.write(msgspec.json.encode(_File(2, self._key, self._choices)))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._path)
        self._is_saved = True
