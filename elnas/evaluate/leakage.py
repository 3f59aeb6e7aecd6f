"""Records what a fit has seen, and gives the verdict on a score.

`judge` is the only place where a score or a split is called leak-free.
"""

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol
from urllib.parse import unquote

import numpy as np

from elnas.evaluate.footprints import boxes_meet, footprint
from elnas.evaluate.shared_ground import HasLabels, SharedGround, find_shared_ground, open_labelled
from elnas.evaluate.spectra import hash_spectra
from elnas.evaluate.splits import TEST, TRAIN, VAL, Split
from elnas.records import Frozen
from elnas.runtime.card import Seen, SeenScene
from elnas.runtime.seen import DOUBT_KEY, VERIFIED_KEY, fingerprint
from elnas.scene.formats.writing import RADIUS_KEY, SPLIT_KEY
from elnas.scene.opening import source_name

MOST_SCENES = 500  # in a record
SAMPLED_SPECTRA = 1024  # over all scenes of a fit, and at least 8 of each
SAMPLED_CELLS = 64  # the squares that they are drawn from, likewise
HASH_BYTES = 6  # that are stored of each

NO_SPLIT = "Without a split's training pixels, the score may include them."
OTHER_SPLIT = "The model was not trained on this split, so it may have seen these pixels."
NO_RADIUS = "The map does not say how far its model looks. Give that with --radius."
NO_RECORD = (
    "The model is from an elnas that did not record what the search and the other scenes had "
    "seen. If they saw none of these pixels, confirm that by giving --radius."
)


class Leakage(Frozen):
    """A verdict with its reason."""

    verdict: Literal["leak-free", "leaks", "unverified"]
    explanation: str
    radius: int | None
    overlap_share: float | None  # of test windows that overlap a training window


class Evidence(NamedTuple):
    """What is known of a model, beyond the distances within its split."""

    radius: int | None  # of its training windows
    doubt: str | None = None  # why it may have seen more than the split's training windows
    own_split: bool = True  # whether it was trained on the split at all
    on_trust: bool = False  # whether that is only the user's word


class HasSplit(HasLabels, Protocol):
    """A labelled scene with the split that a fit uses."""

    @property
    def split(self) -> Split: ...


def judge(evidence: Evidence, overlap_share: float, held_out: str) -> Leakage:
    """Return the verdict on a score.

    Args:
        evidence: What is known of the model.
        overlap_share: The share of test windows that overlap a training window of their own
            scene, at the evidence's radius.
        held_out: What the test pixels are, in words.
    """
    radius = evidence.radius
    if radius is None:
        text = evidence.doubt or NO_RADIUS
        return Leakage(verdict="unverified", explanation=text, radius=None, overlap_share=None)
    if overlap_share and evidence.own_split:
        verdict = "leaks"
        text = (
            f"{overlap_share:.1%} of the test windows overlap a training window at radius "
            f"{radius}. The score says how well the model fills in between its labels, and "
            f"overstates how it will do on new ground. {evidence.doubt or ''}"
        )
    elif evidence.doubt:
        verdict = "unverified"
        text = evidence.doubt
    else:
        verdict = "leak-free"
        text = (
            f"No test window overlaps a training window at radius {radius}. Held out: {held_out}. "
            "The score holds for ground like that, and promises nothing for another day or sensor."
        )
        if evidence.on_trust:
            text += " That the model saw nothing but this split's training pixels is your word."
    return Leakage(
        verdict=verdict, explanation=text.strip(), radius=radius, overlap_share=overlap_share
    )


def worst(verdicts: Iterable[Leakage]) -> Leakage:
    """Return the verdict that holds for the mean of several scores."""
    return max(verdicts, key=lambda item: ("leak-free", "unverified", "leaks").index(item.verdict))


def evidence_from_records(
    folds: Sequence[Sequence[Split]], records: Sequence[Seen], radius: int | None = None
) -> Evidence:
    """Return the evidence for the models of these folds. Without records, `radius` is trusted."""
    if not records:
        trains = any((split.roles == TRAIN).any() for fold in folds for split in fold)
        return Evidence(radius, None if trains else NO_SPLIT, on_trust=True)
    radius = max(radius or 0, *(seen.radius for seen in records))
    doubts = []
    for fold, seen in zip(folds, records, strict=True):
        current = [entry for entry in seen.scenes if not entry.earlier]
        tested = {split.hash for split in fold if (split.roles == TEST).any()}
        if not (seen.omitted or tested <= {entry.split_hash for entry in current}):
            return Evidence(radius, OTHER_SPLIT, own_split=False)
        doubts += [entry.doubt for entry in current if entry.doubt and entry.split_hash in tested]
    return Evidence(radius, doubts[0] if doubts else None)


def evidence_from_tags(tags: Mapping[str, str], split: Split, radius: int | None) -> Evidence:
    """Return the evidence that a map carries. `radius` is the user's, for a map that has none."""
    stated = tags.get(RADIUS_KEY, "")
    own_radius = int(stated) if stated.isdecimal() else radius
    if split.hash in tags.get(VERIFIED_KEY, "").split():
        return Evidence(own_radius)
    is_own_split = split.hash in tags.get(SPLIT_KEY, "").split()
    if DOUBT_KEY in tags and (is_own_split or tags.get(SPLIT_KEY) == "unknown"):
        return Evidence(own_radius, unquote(tags[DOUBT_KEY]), is_own_split)
    if not (split.roles == TRAIN).any():
        return Evidence(own_radius, NO_SPLIT)
    if SPLIT_KEY in tags and not is_own_split:
        return Evidence(own_radius, OTHER_SPLIT, own_split=False)
    if SPLIT_KEY in tags and radius is None:
        return Evidence(own_radius, NO_RECORD)
    return Evidence(own_radius, on_trust=True)


def record_seen(
    scenes: Sequence[HasSplit],
    radius: int,
    inherited: Mapping[str, Seen | None] | None = None,
    shared: SharedGround | None = None,
) -> Seen:
    """Return the record of a fit on the training and validation pixels of these scenes.

    Args:
        scenes: Every scene of the fit, those with only test pixels too.
        radius: The radius of the training windows.
        inherited: The records of what the fit starts from, under a name that can begin a
            sentence, such as "The genotype g.json". None stands for a file that has no record.
        shared: The scenes' shared ground at this radius, if it has been found already.
    """
    inherited = inherited or {}
    records = {name: seen for name, seen in inherited.items() if seen}
    if wider := [seen.radius for seen in records.values() if seen.radius > radius]:
        radius = max(wider)
        shared = None
    shared = shared or find_shared_ground(scenes, radius)
    gap = next(filter(None, (_gap(name, seen) for name, seen in inherited.items())), None)
    entries = [_describe(item, radius, len(scenes)) for item in scenes]
    current = {_identity(entry) for entry in entries}
    for number, item in enumerate(scenes):
        if (item.split.roles == TEST).any():
            doubt = (
                _doubt_from_other_scenes(number, scenes, shared)
                or _doubt_from_records(item, entries[number], records, current, radius)
                or gap
            )
            entries[number] = entries[number].model_copy(update={"doubt": doubt})
    earlier = {
        _identity(entry): entry.model_copy(update={"earlier": True, "doubt": None})
        for seen in records.values()
        for entry in seen.scenes
        if entry.used and _identity(entry) not in current
    }
    entries.sort(key=lambda entry: entry.doubt is None)  # a doubt is the last thing to be omitted
    entries += earlier.values()
    omitted = max(len(entries) - MOST_SCENES, 0)
    return Seen(radius=radius, scenes=tuple(entries[:MOST_SCENES]), omitted=omitted, gap=gap)


def _gap(name: str, seen: Seen | None) -> str | None:
    if seen is None or seen.omitted:
        return (
            f"{name} does not record all the pixels that it has seen, and may have seen these. "
            "For a verified score, search and train afresh on this split."
        )
    return seen.gap


def _identity(entry: SeenScene) -> tuple[str, str]:
    return entry.fingerprint, entry.split_hash


def _fitted(split: Split) -> np.ndarray:
    return (split.roles == TRAIN) | (split.roles == VAL)


def _describe(item: HasSplit, radius: int, scene_count: int) -> SeenScene:
    fitted = _fitted(item.split)
    with open_labelled(item) as scene:
        cells = max(SAMPLED_CELLS // scene_count, 8)
        hashes = _shortened(hash_spectra(scene, fitted, radius, most_cells=cells).hashes)
        sample = np.unique(hashes)[: max(SAMPLED_SPECTRA // scene_count, 8)]
        return SeenScene(
            name=source_name(item.scene),
            shape=item.labels.grid.shape,
            fingerprint=fingerprint(scene),
            split_hash=item.split.hash,
            used=bool(fitted.any()),
            footprint=footprint(item.labels.grid, fitted, radius),
            spectra=base64.b64encode(sample.tobytes()).decode(),
        )


def _shortened(hashes: np.ndarray) -> np.ndarray:
    return hashes.astype("<u8").view("S8").astype(f"S{HASH_BYTES}")


def _doubt_from_other_scenes(
    number: int, scenes: Sequence[HasSplit], shared: SharedGround
) -> str | None:
    """Say which other scene trains on, or beside, the test pixels of this one."""
    tested = scenes[number].split.roles == TEST
    for link in (link for link in shared.links if link.source == number):
        fitted = _fitted(scenes[link.target].split)
        if (link.reached(tested, fitted.shape) & fitted).any():
            tester = source_name(scenes[number].scene)
            trainer = source_name(scenes[link.target].scene)
            how = "they hold identical spectra" if link.by_spectra else "their windows overlap"
            return (
                f"{tester} tests on ground that {trainer} trains on: {how}. Leave the list's "
                "roles and splits out, and elnas keeps the two apart."
            )
    return None


def _doubt_from_records(
    item: HasSplit,
    own: SeenScene,
    records: Mapping[str, Seen],
    current: set[tuple[str, str]],
    radius: int,
) -> str | None:
    """Say which genotype or earlier model may have seen the test pixels of this scene."""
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
        for entry in others:
            sample = np.frombuffer(base64.b64decode(entry.spectra), f"S{HASH_BYTES}")
            if (
                entry.fingerprint == own.fingerprint
                or boxes_meet(entry.footprint, place)
                or np.isin(sample, hashes).any()
            ):
                return (
                    f"{name} was made on the same ground ({entry.name}) without this split, so it "
                    "may have seen these pixels. For a verified score, make it with this split."
                )
    return None
