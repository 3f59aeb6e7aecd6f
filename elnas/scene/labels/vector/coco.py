"""COCO JSON: polygons, run-length masks and boxes, for one image or many."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from elnas.errors import ElnasError
from elnas.progress import log
from elnas.scene.class_tables import parse_color
from elnas.scene.labels.vector.features import Features, Geometry, mask_outline

Record = dict[str, Any]

FIELD = "category"
ADDED_TO_NAMES = re.compile(  # by Label Studio, by Roboflow, and in making a picture or a map
    r"^[0-9a-f]{8}-(?=.*\.)|\.rf\.\w+|(?<=.)[\W_](rgb|preview|quicklook|map)(?=[._])"
)
SUFFIXES = re.compile(r"([._](png|jpe?g|bmp|tiff?|hdr|img|raw|dat|bil|bip|bsq))*(\.[a-z]\w{0,5})?$")


def is_coco(document: Any) -> bool:
    """Return whether parsed JSON has COCO's lists."""
    return isinstance(document, dict) and document.keys() >= {"annotations", "categories"}


class CocoFile:
    """A parsed COCO file, indexed by image."""

    def __init__(self, path: Path, document: Record) -> None:
        self._path = path
        self._boxes = 0
        self._images: list[Record] = document.get("images") or [{"id": None}]
        self._by_name: dict[str, list[Record]] = defaultdict(list)
        for image in self._images:
            self._by_name[_plain_name(_file_name(image).name)].append(image)
        self._annotations: dict[Any, list[Record]] = defaultdict(list)
        for item in document["annotations"]:
            self._annotations[item["image_id"] if document.get("images") else None].append(item)
        categories = document["categories"]
        self._names = {int(item["id"]): str(item["name"]).strip() for item in categories}
        self._colors = {
            self._names[int(item["id"])]: color
            for item in categories
            if (color := parse_color(item.get("color")))
        }
        used = {int(item["category_id"]) for item in document["annotations"]}
        if unknown := used - self._names.keys():
            raise ElnasError(f"{path} uses the category {min(unknown)}, which it does not list.")
        shift = int(0 in used and self._names[0] != "_background_")
        if shift:
            log.info(f"{path} uses the id 0, which means unlabelled, so its ids are raised by 1.")
        self._legend = {
            key + shift: name for key, name in sorted(self._names.items()) if key or key in used
        }

    def features_of(self, scenes: Sequence[Path | None], asked: str | None) -> list[Features]:
        """Return the annotations of the image that is asked for, or else of each scene's.

        The only image serves the only scene under any name. Without scenes, all images count.
        """
        if asked:
            found = [self._features([self._image_of(Path(asked))])]
        elif not scenes or len(scenes) == len(self._images) == 1:
            found = [self._features(self._images)]
        else:
            found = [self._features([self._image_of(scene)]) for scene in scenes]
        if self._boxes:
            log.warning(
                f"{self._path}: {self._boxes:,} annotations are only boxes, and every pixel in a "
                "box gets its class. If the boxes hold background too, draw polygons."
            )
        return found

    def _image_of(self, scene: Path | None) -> Record:
        """Return the image that is named as a scene is, apart from its suffix."""
        if scene is None:
            raise ElnasError(
                f"{self._path} has {len(self._images)} images, and one is needed here. Pick it as "
                f"{self._path.name}:NAME."
            )
        found = self._by_name.get(_plain_name(scene.name), [])
        for same in (
            lambda name: name.stem == scene.stem,
            lambda name: name.parent.name == scene.parent.name,
        ):
            found = [image for image in found if same(_file_name(image))] or found
        if len(found) != 1:
            names = [str(_file_name(image)) for image in found or self._images]
            raise ElnasError(
                f"{self._path} has {len(found) or 'no'} images named like {scene.name}. It has "
                f"{', '.join(names[:5])}{' and more' if names[5:] else ''}. Name the scene as its "
                f"image is named, or pick one as {self._path.name}:NAME."
            )
        return found[0]

    def _features(self, images: list[Record]) -> Features:
        """Return the annotations of these images, with the first one's size."""
        items = [item for image in images for item in self._annotations.get(image["id"], ())]
        outlines = [self._outline(item.get("segmentation")) for item in items]
        self._boxes += outlines.count(None)
        return Features(
            [outline or _box(*item["bbox"]) for outline, item in zip(outlines, items, strict=True)],
            {FIELD: [self._names[int(item["category_id"])] for item in items]},
            in_pixels=True,
            image_shape=(int(images[0].get("height") or 0), int(images[0].get("width") or 0)),
            styles={FIELD: self._colors},
            legend=self._legend,
        )

    def _outline(self, segmentation: Any) -> Geometry | None:
        if isinstance(segmentation, dict):
            runs = segmentation["counts"]
            runs = decode_runs(runs) if isinstance(runs, str) else runs
            rows, cols = segmentation["size"]
            if sum(runs) != rows * cols:
                raise ElnasError(
                    f"{self._path} has a mask of {sum(runs):,} pixels for a size of {rows} x "
                    f"{cols}. Export it again."
                )
            marked = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
            return mask_outline(marked.reshape(cols, rows).T)
        is_flat = segmentation and not isinstance(segmentation[0], list)
        parts = [segmentation] if is_flat else segmentation or []
        rings = [np.reshape(part, (-1, 2)).tolist() for part in parts]
        polygons = [[[*ring, ring[0]]] for ring in rings if len(ring) >= 3]
        return {"type": "MultiPolygon", "coordinates": polygons} if polygons else None


def decode_runs(text: str) -> list[int]:
    """Return the run lengths in COCO's compressed form.

    Each character holds five bits, lowest first, and a sixth that says that more follow. Numbers
    are signed, and from the fourth on are differences to the last but one.
    """
    runs: list[int] = []
    value = 0
    bits = 0
    for character in text:
        code = ord(character) - 48
        value |= (code & 31) << bits
        bits += 5
        if not code & 32:
            if code & 16:
                value -= 1 << bits
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = 0
            bits = 0
    return runs


def _box(left: float, top: float, width: float, height: float) -> Geometry:
    right = left + width
    bottom = top + height
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    return {"type": "Polygon", "coordinates": [ring]}


def _file_name(image: Record) -> PurePosixPath:
    return PurePosixPath(str(image.get("file_name", "")).replace("\\", "/"))


def _plain_name(name: str) -> str:
    """Return a file's name without case, punctuation, suffixes and what tools add to it."""
    bare = SUFFIXES.sub("", ADDED_TO_NAMES.sub("", name.casefold()))
    return re.sub(r"[\W_]+", "_", bare)
