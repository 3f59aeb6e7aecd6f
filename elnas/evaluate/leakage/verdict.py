"""The verdict on a score: leak-free, leaks or unverified.

`judge` is the only place where a score or a split is called leak-free.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple
from urllib.parse import unquote

from elnas.evaluate.splits import TEST, TRAIN, Split
from elnas.records import Frozen
from elnas.runtime.model.card import Seen
from elnas.runtime.model.provenance import DOUBT_KEY, VERIFIED_KEY
from elnas.scene.formats.writers.create import RADIUS_KEY, SPLIT_KEY

NO_SPLIT = "Without a split's training pixels, the score may include them."
OTHER_SPLIT = "The model was not trained on this split, so it may have seen these pixels."
NO_RADIUS = "The map does not record its model's radius. Set the `radius` option."
NO_RECORD = (
    "The model is from an elnas that did not record what the search and the other scenes had "
    "seen. If they saw none of these pixels, set the `radius` option to confirm that."
)


class Leakage(Frozen):
    """A verdict with its reason."""

    verdict: Literal["leak-free", "leaks", "unverified"]
    explanation: str
    radius: int | None
    overlap_share: float | None  # of test windows that overlap a training window


class Evidence(NamedTuple):
    """What is known about a model's training, apart from the distances within its split."""

    radius: int | None  # of its training windows
    doubt: str | None = None  # why it may have seen more than the split's training windows
    own_split: bool = True  # whether it was trained on the split at all
    assumed: bool = False  # whether the user states that, and it is not verified


def judge(evidence: Evidence, overlap_share: float, held_out: str) -> Leakage:
    """Return the verdict on a score.

    `overlap_share` is the share of test windows that overlap a training window of their own scene,
    at the evidence's radius. `held_out` describes the test pixels.
    """
    radius = evidence.radius
    if radius is None:
        text = evidence.doubt or NO_RADIUS
        return Leakage(verdict="unverified", explanation=text, radius=None, overlap_share=None)
    if overlap_share and evidence.own_split:
        verdict = "leaks"
        text = (
            f"{overlap_share:.1%} of the test windows overlap a training window at radius "
            f"{radius}. The score says how well the model interpolates between its labels, and "
            f"overstates how it will do on new ground. {evidence.doubt or ''}"
        )
    elif evidence.doubt:
        verdict = "unverified"
        text = evidence.doubt
    else:
        verdict = "leak-free"
        text = (
            f"No test window overlaps a training window at radius {radius}. Held out: {held_out}. "
            "The score holds for similar data, and may not hold for another day or sensor."
        )
        if evidence.assumed:
            text += " Assumes that training used only this split; not verified."
    return Leakage(
        verdict=verdict, explanation=text.strip(), radius=radius, overlap_share=overlap_share
    )


def worst(verdicts: Iterable[Leakage]) -> Leakage:
    """Return the verdict that holds for the mean of several scores."""
    return max(verdicts, key=lambda item: ("leak-free", "unverified", "leaks").index(item.verdict))


def pooled(parts: Sequence[Evidence]) -> Evidence:
    """Return the evidence for several maps that are scored as one: the weakest of each kind."""
    radii = [part.radius for part in parts]
    return Evidence(
        radius=None if None in radii else max(filter(None, radii), default=0),
        doubt=next((part.doubt for part in parts if part.doubt), None),
        own_split=all(part.own_split for part in parts),
        assumed=any(part.assumed for part in parts),
    )


def evidence_from_records(folds: Sequence[Sequence[Split]], records: Sequence[Seen]) -> Evidence:
    """Return the evidence for the models of these folds."""
    if not records:
        trains = any((split.roles == TRAIN).any() for fold in folds for split in fold)
        return Evidence(None, None if trains else NO_SPLIT, assumed=True)
    radius = max(seen.radius for seen in records)
    doubts = []
    for fold, seen in zip(folds, records, strict=True):
        current = [entry for entry in seen.scenes if not entry.earlier]
        tested = {split.hash for split in fold if (split.roles == TEST).any()}
        if not (seen.omitted or tested <= {entry.split_hash for entry in current}):
            return Evidence(radius, OTHER_SPLIT, own_split=False)
        doubts += [entry.doubt for entry in current if entry.doubt and entry.split_hash in tested]
    return Evidence(radius, doubts[0] if doubts else None)


def evidence_from_tags(tags: Mapping[str, str], split: Split, radius: int | None) -> Evidence:
    """Return the evidence in a map's tags. `radius` is the fallback if they hold no radius."""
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
    return Evidence(own_radius, assumed=True)
