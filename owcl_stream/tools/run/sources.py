"""Applying the options of `owcl run` to its sources."""

from collections.abc import Callable

from msgspec.structs import replace

from owcl_stream.api import named_sources
from owcl_stream.domain.errors import OwclError
from owcl_stream.domain.words import count
from owcl_stream.perception.crops import WHOLE_FRAME, parse_region
from owcl_stream.sources.spec import SourceSpec, check_fps, parse_size


def apply_options(
    sources: list[SourceSpec],
    rois: list[str],
    fps: float | None,
    reuse: bool,
    is_explicit: Callable[[str], bool],
) -> list[SourceSpec]:
    """An explicit option overrides a source's own setting, which overrides the [run] table."""
    if len(rois) not in (0, 1, len(sources)):
        hint = "give one for all, or one each (0,0,1,1 is the whole frame)"
        raise OwclError(f"there are {len(rois)} --roi for {count(len(sources), 'source')}", hint)
    regions = [parse_region(roi) for roi in rois] or [WHOLE_FRAME]
    updated = []
    for index, spec in enumerate(sources):
        values = {"region": regions[index % len(regions)], "fps": check_fps(fps), "reuse": reuse}
        fields = [
            key for key in values if is_explicit(key) or not named_sources.has_setting(spec, key)
        ]
        updated.append(replace(spec, **{key: values[key] for key in fields}))
    return updated


def apply_size(sources: list[SourceSpec], text: str | None, is_explicit: bool) -> list[SourceSpec]:
    """`--size` is for the local cameras among the sources, with the same order of precedence."""
    if not (size := parse_size(text)):
        return sources
    if is_explicit and not any(spec.is_local_camera for spec in sources):
        hint = "set another source's size in the camera's own settings"
        raise OwclError("--size is only for a local camera", hint)
    updated = []
    for spec in sources:
        takes_it = spec.is_local_camera and (is_explicit or not spec.size)
        updated.append(replace(spec, size=size) if takes_it else spec)
    return updated
