"""Records the pixels that a fit has seen, and checks whether test pixels are among them."""

import base64
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from elnas.evaluate.leakage.footprints import footprint, intersects
from elnas.evaluate.leakage.overlaps import (
    HasLabels,
    SceneOverlaps,
    find_overlaps,
    open_labelled,
)
from elnas.evaluate.leakage.spectrum_hashes import hash_spectra
from elnas.evaluate.splits import TEST, TRAIN, VAL, Split
from elnas.runtime.model.card import Seen, SeenScene
from elnas.runtime.model.provenance import entries_about, fingerprint
from elnas.scene.opening import source_name

MAX_SCENES = 500  # in a record
SAMPLED_SPECTRA = 1024  # over all scenes of a fit, and at least 8 of each
SAMPLED_CELLS = 64  # the cells that they are drawn from, likewise
HASH_BYTES = 6  # stored per spectrum
FINGERPRINT_PIXELS = 8


class HasSplit(HasLabels, Protocol):
    """A labelled scene with the split that a fit uses."""

    @property
    def split(self) -> Split: ...


def record_seen(
    scenes: Sequence[HasSplit],
    radius: int,
    inherited: Mapping[str, Seen | None] | None = None,
    shared: SceneOverlaps | None = None,
) -> Seen:
    """Return the record of a fit on the training and validation pixels of these scenes.

    Args:
        scenes: Every scene of the fit, those with only test pixels too.
        radius: The radius of the training windows.
        inherited: The records of the genotype or model that the fit starts from. Keys begin a
            sentence, such as "The genotype g.json". None means that the file has no record.
        shared: The overlaps between the scenes at this radius, if already computed.
    """
    inherited = inherited or {}
    records = {name: seen for name, seen in inherited.items() if seen}
    if wider := [seen.radius for seen in records.values() if seen.radius > radius]:
        radius = max(wider)
        shared = None
    shared = shared or find_overlaps(scenes, radius)
    gap = next(
        filter(None, (_missing_record(name, seen) for name, seen in inherited.items())), None
    )
    entries = [_describe(item, radius, len(scenes)) for item in scenes]
    current = {_identity(entry) for entry in entries}
    for number, item in enumerate(scenes):
        if (item.split.roles == TEST).any():
            doubt = (
                _leak_from_other_scenes(number, scenes, shared)
                or _leak_from_records(item, entries[number], records, current, radius)
                or gap
            )
            entries[number] = entries[number].model_copy(update={"doubt": doubt})
    earlier = {
        _identity(entry): entry.model_copy(update={"earlier": True, "doubt": None})
        for seen in records.values()
        for entry in seen.scenes
        if entry.used and _identity(entry) not in current
    }
    entries.sort(key=lambda entry: entry.doubt is None)  # truncation drops possible leaks last
    entries += earlier.values()
    omitted = max(len(entries) - MAX_SCENES, 0)
    return Seen(radius=radius, scenes=tuple(entries[:MAX_SCENES]), omitted=omitted, gap=gap)


def _missing_record(name: str, seen: Seen | None) -> str | None:
    if seen is None or seen.omitted:
        return (
            f"{name} does not record all the pixels that it has seen, and may have seen these. "
            "For a verified score, search and train from scratch on this split."
        )
    return seen.gap


def _identity(entry: SeenScene) -> tuple[str, str]:
    return entry.fingerprint, entry.split_hash


def _fitted(split: Split) -> np.ndarray:
    return (split.roles == TRAIN) | (split.roles == VAL)


def _describe(item: HasSplit, radius: int, scene_count: int) -> SeenScene:
    fitted = _fitted(item.split)
    places = _spread_places(fitted if fitted.any() else item.labels.ids >= 0)
    box = footprint(item.labels.grid, fitted, radius)
    if fitted.any():  # training also reads unlabelled pixels
        box = footprint(item.labels.grid, item.split.roles != TEST, 0)
    with open_labelled(item) as scene:
        cells = max(SAMPLED_CELLS // scene_count, 8)
        hashes = _shortened(hash_spectra(scene, fitted, radius, max_cells=cells).hashes)
        sample = np.unique(hashes)[: max(SAMPLED_SPECTRA // scene_count, 8)]
        return SeenScene(
            name=source_name(item.scene),
            shape=item.labels.grid.shape,
            places=places,
            fingerprint=fingerprint(scene, places),
            split_hash=item.split.hash,
            used=bool(fitted.any()),
            footprint=box,
            spectra=base64.b64encode(sample.tobytes()).decode(),
        )


def _spread_places(mask: np.ndarray) -> tuple[tuple[int, int], ...]:
    """Return a few pixels of the mask, spread over its rows and columns."""
    rows = np.flatnonzero(mask.any(1))
    places = []
    for step in range(FINGERPRINT_PIXELS if len(rows) else 0):
        row = rows[len(rows) * step // FINGERPRINT_PIXELS]
        cols = np.flatnonzero(mask[row])
        across = 3 * step % FINGERPRINT_PIXELS
        places.append((int(row), int(cols[len(cols) * across // FINGERPRINT_PIXELS])))
    return tuple(places)


def _shortened(hashes: np.ndarray) -> np.ndarray:
    return hashes.astype("<u8").view("S8").astype(f"S{HASH_BYTES}")


def _leak_from_other_scenes(
    number: int, scenes: Sequence[HasSplit], shared: SceneOverlaps
) -> str | None:
    """Return a message if another scene trains on or next to this scene's test pixels."""
    tested = scenes[number].split.roles == TEST
    for link in shared.links_from.get(number, ()):
        fitted = _fitted(scenes[link.target].split)
        if (link.reached(tested, fitted.shape) & fitted).any():
            tester = source_name(scenes[number].scene)
            trainer = source_name(scenes[link.target].scene)
            how = "they hold identical spectra" if link.by_spectra else "their windows overlap"
            return (
                f"{tester} tests on an area that {trainer} trains on: {how}. Leave the list's "
                "roles and splits out, and elnas keeps the two apart."
            )
    return None


def _leak_from_records(
    item: HasSplit,
    own: SeenScene,
    records: Mapping[str, Seen],
    current: set[tuple[str, str]],
    radius: int,
) -> str | None:
    """Return a message if a genotype or an earlier model may have seen these test pixels."""
    tested = item.split.roles == TEST
    for name, seen in records.items():
        for entry in seen.scenes:
            if entry.doubt and _identity(entry) == _identity(own):
                return entry.doubt
        others = [entry for entry in seen.scenes if entry.used and _identity(entry) not in current]
        if not others:
            continue
        place = footprint(item.labels.grid, tested, radius)
        with open_labelled(item) as scene:
            hashes = _shortened(hash_spectra(scene, tested, radius).hashes)
            same_scene = entries_about(scene, others)
        for entry in others:
            sample = np.frombuffer(base64.b64decode(entry.spectra), f"S{HASH_BYTES}")
            if (
                entry in same_scene
                or (entry.footprint and place and intersects(entry.footprint, place))
                or np.isin(sample, hashes).any()
            ):
                return (
                    f"{name} was made on the same area ({entry.name}) without this split, so it "
                    "may have seen these pixels. For a verified score, make it with this split."
                )
    return None
