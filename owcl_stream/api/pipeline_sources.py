"""The sources of a pipeline that is about to start, as a program or a command gives them."""

import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from owcl_stream.api import named_sources
from owcl_stream.domain.errors import OwclError
from owcl_stream.protocol.keys import KeyPaths
from owcl_stream.sources import naming
from owcl_stream.sources.spec import SourceSpec, open_source
from owcl_stream.storage.regions import Regions
from owcl_stream.storage.state import State

Address = str | int | os.PathLike[str]  # as `--source` takes it
Sources = Address | Iterable[Address] | Mapping[str, Address | Mapping[str, object]]

_PATH_DIGEST_LENGTH = 6


def specs_of(sources: Sources) -> list[SourceSpec]:
    """From one address or several; or by name, each an address or a configuration's table."""
    if isinstance(sources, Mapping):
        return [_named(name, source) for name, source in sources.items()]
    if isinstance(sources, str | bytes) or not isinstance(sources, Iterable):
        return [SourceSpec(_address(sources))]
    return [SourceSpec(_address(address)) for address in sources]


def stream_specs(names: Sequence[str], state: State) -> list[SourceSpec]:
    """A source for each stream of a program's own frames: a socket in the state."""
    return [_named(name, state.address(f"frames{index}")) for index, name in enumerate(names)]


def check_distinct(specs: Sequence[SourceSpec]) -> None:
    names = [spec.name for spec in specs if spec.name]
    for name in names:
        if names.count(name) > 1:
            raise OwclError(f"two sources have the name {name!r}", "give each its own")


def validate(spec: SourceSpec, keys: KeyPaths | None, regions: Regions) -> SourceSpec:
    """Refuse an invalid source before anything is exported, and add its keys and path digest."""
    source = open_source(spec := replace(spec, keys=keys))
    if not naming.has_secret_path(source):
        return spec
    digest = regions.digest(f"path {naming.identity(spec, source)}")
    return replace(spec, path_digest=digest[:_PATH_DIGEST_LENGTH])


def _named(name: str, source: Address | Mapping[str, object]) -> SourceSpec:
    table = dict(source) if isinstance(source, Mapping) else {"address": source}
    if "address" in table:
        table["address"] = _address(table["address"])
    try:
        return named_sources.spec_of(named_sources.check_name(name), named_sources.parse(table))
    except OwclError as error:
        raise OwclError(f"the source {reprlib.repr(name)}: {error.cause}", error.hint) from None


def _address(address: object) -> str:
    if isinstance(address, str | int):
        return str(address)
    if isinstance(address, os.PathLike):
        return os.fspath(address)
    hint = "give a camera's index, an address or a path; give your own frames to `push`"
    raise OwclError(f"a {type(address).__name__} is no source", hint)
