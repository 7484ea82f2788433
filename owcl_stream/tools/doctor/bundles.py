"""The bundle that `owcl run` would use: its checksums, and its embedding of a known picture."""

from collections.abc import Iterator
from pathlib import Path

from owcl_stream.domain.errors import OwclError
from owcl_stream.runtime import locate, providers
from owcl_stream.runtime.bundle import DEFAULT_MODEL, MANIFEST, Bundle, cache_folder
from owcl_stream.services.learner.learner import own_classifier
from owcl_stream.storage.integrity import StoreSummary
from owcl_stream.tools.doctor import probe
from owcl_stream.tools.doctor.devices import Tried
from owcl_stream.tools.doctor.finding import Finding, from_error

_AGAIN = "copy or export the bundle again"


def check(model: str | None, held: StoreSummary | None, tried: Tried) -> Iterator[Finding]:
    model = model or (locate.model_of(held.setup.bundle) if held else DEFAULT_MODEL)
    folder = cache_folder(model) if locate.is_hub_name(model) else Path(model).expanduser()
    if locate.is_hub_name(model) and not (folder / MANIFEST).exists():
        what = f"{model} has not been exported"
        if locate.has_calibration():
            yield Finding("bundle", "warning", what, "run `owcl export`, or the first run will")
        else:
            yield Finding("bundle", "fault", what, "copy its bundle here, and name it with --model")
        return
    bundle = Bundle.open(folder)
    is_bound = held and (held.lessons or held.sightings)
    if held and is_bound and held.setup.manifest.fingerprint != bundle.manifest.fingerprint:
        yield Finding(
            "bundle",
            "fault",
            f"the state was made with another bundle than {bundle.folder}",
            f"give its own, of {held.setup.manifest.origin}, with --model, or run `owcl migrate`",
        )
    if bundle.manifest.has_classifier:
        own_classifier(bundle)
    if faults := list(_damage(bundle)):
        yield from faults
        return
    precisions = ", ".join(bundle.manifest.models)
    yield Finding("bundle", "ok", f"{bundle.folder} has the right checksums for {precisions}")
    yield from _reference(bundle, tried)


def _damage(bundle: Bundle) -> Iterator[Finding]:
    for precision in bundle.manifest.models:
        try:
            bundle.checked_model(precision)
        except (OwclError, OSError) as error:
            yield from_error("bundle", error, _AGAIN)


def _reference(bundle: Bundle, tried: Tried) -> Iterator[Finding]:
    """Not on TensorRT, which would build an engine. It stands on CUDA, so that is tried."""
    works = [provider for provider, outcome in tried.items() if outcome.is_good]
    provider: providers.Provider = "cuda" if set(works) - {"cpu"} else "cpu"
    (outcome,) = probe.run([probe.ReferenceProbe(str(bundle.folder), provider)])
    if not outcome.is_good:
        yield outcome.finding("bundle", _AGAIN)
        return
    what = f"it embeds its reference picture rightly in {outcome.text} on {provider}"
    if outcome.text == (best := providers.precisions(bundle, provider)[0]):
        yield Finding("bundle", "ok", what)
    else:
        cure = "export it again, or accept the lower speed"
        yield Finding("bundle", "warning", f"{what}, but not in {best}", cure)
