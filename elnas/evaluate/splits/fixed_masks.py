"""A split from fixed masks: one label map for each role, as benchmarks publish them."""

from collections.abc import Mapping

import numpy as np

from elnas.errors import ElnasError
from elnas.evaluate.splits import TRAIN, Split
from elnas.scene.labels.names import real_names
from elnas.scene.labels.raster.stripwise import count_ids, strips
from elnas.scene.labels.reading import Labels, read_label_maps
from elnas.scene.opening import SceneSource
from elnas.scene.options import LabelOptions


def split_by_masks(
    train: Labels, others: Mapping[int, SceneSource], options: LabelOptions
) -> tuple[Split, Labels]:
    """Return one split and one label map, with the masks' classes matched by name.

    Args:
        train: The training labels. The other masks are written into their array.
        others: The test mask and perhaps a validation mask, by role.
        options: What the labels mean.
    """
    roles = (train.ids >= 0) * np.uint8(TRAIN)
    names = dict(train.names)
    colors = dict(train.colors)
    options = options.model_copy(update={"more_labels": None})  # those are training labels
    twice = 0
    for role, source in others.items():
        known = {key: names.get(key, "") for key in count_ids(train.ids)}
        (mask,) = read_label_maps([(source, train.grid)], options, known, "the training mask")
        for rows in strips(roles.shape):
            labelled = mask.ids[rows] >= 0
            twice += int(np.count_nonzero(roles[rows][labelled]))
            roles[rows][labelled] = role
            train.ids[rows][labelled] = mask.ids[rows][labelled]
        own = count_ids(mask.ids).keys() & real_names(mask.names).keys()
        names |= {key: mask.names[key] for key in own if key not in real_names(known)}
        colors = {**mask.colors, **colors}
        del mask  # before the next one is read
    if twice:
        raise ElnasError(f"{twice:,} pixels are labelled in more than one mask.")
    split = Split(roles, {"protocol": "masks", "held_out": "the given test mask"})
    return split, Labels(train.ids, train.grid, names, colors)
