"""Creating a state, and setting its bundle, its mode, its kind of head and its strictness."""

import logging
from contextlib import closing
from typing import Any, get_args

from msgspec.structs import replace

from owcl_stream.domain import labels, retention
from owcl_stream.domain.errors import DiskFull, OwclError
from owcl_stream.domain.examples import Mode
from owcl_stream.head.base import Kind, check_strictness
from owcl_stream.protocol.requests import new_id
from owcl_stream.runtime import locate
from owcl_stream.runtime.bundle import DEFAULT_MODEL, Bundle
from owcl_stream.services.learner.learner import fit_head, own_classifier
from owcl_stream.storage.state import State
from owcl_stream.storage.store import Setup, Store, read_setup

log = logging.getLogger(__name__)


def bundle_for(state: State, model: str | None) -> Bundle:
    """The bundle that is named, or the state's own, or the default. The state is not changed."""
    setup = read_setup(state.store)
    if not setup:
        return locate.bundle(model or DEFAULT_MODEL)
    bundle = locate.bundle(model) if model else locate.reopen(setup.bundle)
    if bundle.manifest.fingerprint != setup.manifest.fingerprint:
        with closing(Store(state.store)) as store:
            _check(state, store, setup, bundle)
    return bundle


def mode_for(state: State, bundle: Bundle, whole_frame: bool | None) -> Mode:
    """The state's own mode, or for a state with no lessons, the one that is asked for."""
    if setup := read_setup(state.store):
        is_same_bundle = bundle.manifest.fingerprint == setup.manifest.fingerprint
        if whole_frame in (None, setup.mode != "objects") and is_same_bundle:
            return setup.mode
        with closing(Store(state.store)) as store:
            is_used = state.is_running() or bool(store.lessons_after(0, 1))
        if is_used and is_same_bundle:
            does = "finds objects" if setup.mode == "objects" else "judges whole frames"
            hint = (
                "use another --state; `owcl share --folders` gives this one's pictures to teach it"
            )
            raise OwclError(
                f"the state {state.folder} {does}, and has been used so", hint, "conflict"
            )
    if whole_frame is False and not bundle.finder:
        cause = f"the bundle {bundle.folder} has no finder"
        raise OwclError(cause, "export it with --finder", "conflict")
    return ("padded" if whole_frame else "objects") if bundle.finder else "centre"


def bind(
    state: State,
    bundle: Bundle,
    head: Kind | None = None,
    strictness: float | None = None,
    name: str | None = None,
    fleet_images: bool | None = None,
    whole_frame: bool | None = None,
    keep_days: float | None = None,
    keep_mb: float | None = None,
) -> None:
    """Create the state if it is new, and bring its head's file up to date."""
    if head not in (None, *get_args(Kind)):
        raise OwclError(f"there is no head {head!r}", f"use one of {', '.join(get_args(Kind))}")
    if head == "pro-kt":
        own_classifier(bundle)
    choices = _choices(head=head, strictness=strictness, name=name, fleet_images=fleet_images)
    choices |= _choices(keep_days=keep_days, keep_mb=keep_mb)
    choices["mode"] = mode_for(state, bundle, whole_frame)
    if state.is_running():
        setup = read_setup(state.store)
        for name, value in choices.items():
            if setup and value != (running := getattr(setup, name)):
                raise OwclError(
                    f"the pipeline runs with the {name} {running}", "stop it first", "in_use"
                )
        return
    state.create()
    with state.store_lock(), closing(Store(state.store)) as store:
        if setup := store.setup():
            _check(state, store, setup, bundle)
            if (changed := setup.changed(bundle, **choices)) != setup:
                store.set_setup(changed)
        else:
            new = Setup(new_id(), str(bundle.folder), bundle.manifest, "weighed", 0)
            store.create(replace(new, **choices))
            log.info("there was no state at %s, so a new one has been made", state.folder)
        fit_head(state)


def bind_if_room(state: State, bundle: Bundle, **choices: Any) -> None:
    """Bind the state. On a full disk, go on with its present head if no setting changes."""
    try:
        bind(state, bundle, **choices)
    except DiskFull as error:
        setup, whole_frame = read_setup(state.store), choices.pop("whole_frame", None)
        choices = _choices(**choices)
        if setup and whole_frame not in (None, setup.mode != "objects"):
            raise
        if not (setup and state.head.exists() and setup.changed(bundle, **choices) == setup):
            raise
        log.warning("%s", error)


def _choices(**given: Any) -> dict[str, Any]:
    """The settings that are not None, checked."""
    given["strictness"] = check_strictness(given.get("strictness"))
    given["keep_days"] = retention.check_days(given.get("keep_days"))
    given["keep_mb"] = retention.check_mb(given.get("keep_mb"))
    if given.get("name") is not None:
        given["name"] = labels.robot(given["name"])
    return {key: value for key, value in given.items() if value is not None}


def _check(state: State, store: Store, setup: Setup, bundle: Bundle) -> None:
    is_free = store.is_empty() and not state.is_running()
    if bundle.manifest.fingerprint != setup.manifest.fingerprint and not is_free:
        raise OwclError(
            f"the state {state.folder} was made with another bundle than {bundle.folder}",
            f"give its own, of {setup.manifest.origin}, with --model, or move it with `owcl "
            "migrate`",
            "conflict",
        )
