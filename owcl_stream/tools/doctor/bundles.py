"""Checks of the bundle: its checksums, and its embedding of the reference image."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from owcl_stream.domain.errors import OwclError
from owcl_stream.runtime import locate, providers
from owcl_stream.runtime.bundle import DEFAULT_MODEL, MANIFEST, TEXT_FILES, Bundle, cache_folder
from owcl_stream.services.learner.learner import own_classifier
from owcl_stream.storage.integrity import StoreSummary
from owcl_stream.tools.doctor import probe
from owcl_stream.tools.doctor.devices import ProviderOutcomes
from owcl_stream.tools.doctor.finding import Finding, from_error

_HINT = "copy or export the bundle again"


def check(
    model: str | None,
    store: StoreSummary | None,
    outcomes: ProviderOutcomes,
    whole_frame: bool | None = None,
    is_thorough: bool = False,
) -> Iterator[Finding]:
    model = model or (locate.model_of(store.setup.bundle) if store else DEFAULT_MODEL)
    folder = cache_folder(model) if locate.is_hub_name(model) else Path(model).expanduser()
    if locate.is_hub_name(model) and not (folder / MANIFEST).exists():
        hint = "run `owcl export`, or let the first run do it"
        yield Finding("bundle", "warning", f"{model} has not been exported", hint)
        return
    bundle = Bundle.open(folder)
    required = store.setup.manifest if store and (store.lessons or store.sightings) else None
    if required and required.fingerprint != bundle.manifest.fingerprint:
        what = f"the state was made with another bundle than {bundle.folder}"
        hint = f"give its bundle of {required.origin} with --model, or run `owcl migrate`"
        yield Finding("bundle", "fault", what, hint)
    if bundle.manifest.has_classifier:
        own_classifier(bundle)
    yield from _check_mode(bundle, store, whole_frame)
    finder = bundle.finder if _finds_objects(bundle, store, whole_frame) else None
    if faults := list(_check_files(bundle, finder)):
        yield from faults
        return
    precisions = ", ".join(bundle.manifest.models)
    yield Finding("bundle", "ok", f"{bundle.folder} has the right checksums for {precisions}")
    yield from _check_reference(bundle, outcomes)
    if finder:
        yield from _check_reference(finder, outcomes, "its finder searches")
    if is_thorough:
        yield from _check_agreement(bundle, finder, outcomes)


def _finds_objects(bundle: Bundle, store: StoreSummary | None, whole_frame: bool | None) -> bool:
    """Whether `owcl run` would use the finder."""
    if whole_frame is not None:
        return not whole_frame
    if store and store.setup.manifest.fingerprint == bundle.manifest.fingerprint:
        return store.setup.mode == "objects"
    return bundle.finder is not None


def _check_mode(
    bundle: Bundle, store: StoreSummary | None, whole_frame: bool | None
) -> Iterator[Finding]:
    finds_objects = _finds_objects(bundle, store, whole_frame)
    if finds_objects and not bundle.finder:
        what = f"{bundle.folder} has no finder, so it cannot find objects"
        yield Finding("bundle", "fault", what, "export it with --finder, or use --whole-frame")
    if not store or not store.lessons or whole_frame is None:
        return
    if finds_objects != (store.setup.mode == "objects"):
        taught, option = (
            ("whole frames", "objects") if finds_objects else ("objects", "whole-frame")
        )
        hint = f"leave out --{option}, or use another --state"
        yield Finding("bundle", "fault", f"the state has been taught {taught}", hint)


def _check_files(bundle: Bundle, finder: Bundle | None) -> Iterator[Finding]:
    checks = [partial(bundle.checked_model, precision) for precision in bundle.manifest.models]
    checks += [partial(bundle.checked_text_file, n) for n in TEXT_FILES if bundle.manifest.text]
    if finder:
        checks += [partial(finder.checked_model, name) for name in finder.manifest.models]
    for check_file in checks:
        try:
            check_file()
        except (OwclError, OSError) as error:
            yield from_error("bundle", error, _HINT)


def _check_reference(
    bundle: Bundle, outcomes: ProviderOutcomes, does: str = "it embeds"
) -> Iterator[Finding]:
    """Use CUDA in place of TensorRT, which would have to build an engine."""
    working = [provider for provider, outcome in outcomes.items() if outcome.is_good]
    provider: providers.Provider = "cuda" if set(working) - {"cpu"} else "cpu"
    (outcome,) = probe.run([probe.ReferenceProbe(str(bundle.folder), provider)])
    if not outcome.is_good:
        yield outcome.finding("bundle", _HINT)
        return
    what = f"{does} its reference image correctly in {outcome.text} on {provider}"
    if outcome.text == (best := providers.precisions(bundle, provider)[0]):
        yield Finding("bundle", "ok", what)
    else:
        hint = "export it again, or accept the lower speed"
        yield Finding("bundle", "warning", f"{what}, but not in {best}", hint)


def _check_agreement(
    bundle: Bundle, finder: Bundle | None, outcomes: ProviderOutcomes
) -> Iterator[Finding]:
    """Run each model on each provider that works; one at a time, as they are timed."""
    for provider in (provider for provider, outcome in outcomes.items() if outcome.is_good):
        runs = [("the encoder", bundle, 1)]
        if provider != "cpu":
            runs.append(("the encoder, in batches,", bundle, providers.GPU_BATCH))
        if finder:  # opened for batches, as in a pipeline, where that rules out a CUDA graph
            runs.append(("the finder", finder, 1 if provider == "cpu" else providers.GPU_BATCH))
        for name, model, max_batch in runs:
            (outcome,) = probe.run([probe.AgreementProbe(str(model.folder), provider, max_batch)])
            finding = outcome.finding("bundle", "choose another --device, and report this")
            yield replace(finding, what=f"{name} on {provider}: {finding.what}")
