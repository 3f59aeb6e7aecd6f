"""Checks that run before training, so that bad input fails early."""

from collections import deque
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, refuse_unused
from elnas.network.genotype import Genotype
from elnas.pipeline.data import SampleOptions
from elnas.pipeline.fitting.dataset import Dataset, LabelledScene
from elnas.scene.regions import regions
from elnas.scene.sampling.samples import Samples, Windows
from elnas.scene.schema import Bands
from elnas.scene.values.binding import check_scene
from elnas.training.options import TrainOptions

STRIP_LINES = 256
MAX_LIGHT_RATIO = 30  # of one class between two training scenes; sun over shade is about 10


def checked_samples(dataset: Dataset, seed: int, sampling: SampleOptions | None) -> Samples:
    """Return the dataset's samples, and refuse a scene that a model of them could not map."""
    samples = dataset.samples(seed, sampling)
    _check_same_units(dataset, samples.train)
    for member in dataset.members:
        check_scene(member.scene, samples.bands, member.read, member.shape, member.trains)
    return samples


def check_new_scenes(members: Iterable[LabelledScene], bands: Bands) -> None:
    """Refuse a scene that `infer` would refuse for an earlier model of these bands."""
    for member in members:
        try:
            check_scene(member.scene, bands, member.read, member.shape)
        except ElnasError as error:
            raise ElnasError(
                error,
                " An adapted model keeps its bands and units. For others, train a new model with "
                "elnas run.",
            ) from error


def check_decodable(members: Iterable[LabelledScene]) -> None:
    """Refuse a scene with a damaged block. A plain file's length was checked as it was opened."""
    for member in members:
        with member.open() as scene:
            if scene.block is not None:
                deque(regions(scene, 0, STRIP_LINES), maxlen=0)


def check_training_request(output: Path, genotype: Genotype, training: TrainOptions) -> None:
    """Refuse an output that is not a .pt file, and a preset that does not match the genotype."""
    if output.suffix != ".pt":
        raise ElnasError(f"{output}: a trained model is a .pt file.")
    own_preset = "paper" if genotype.mode == "patch" else "default"
    if "preset" in training.model_fields_set and training.preset != own_preset:
        where = f"on a {genotype.mode} network, whose mode sets how it is trained"
        refuse_unused(["preset"], where, instead=["give it to elnas search"])


def _check_same_units(dataset: Dataset, windows: Windows) -> None:
    """Refuse a scene whose classes are far brighter or darker than in the scenes before it."""
    brightness = np.sqrt(np.mean(np.square(windows.centres, dtype=float), axis=1))
    first_seen: dict[int, tuple[str, float]] = {}  # for each class, a scene and its brightness
    for number, member in enumerate(dataset.members):
        own = (windows.places[:, 0] == number) & (brightness > 0)
        ratios = []
        for target in np.unique(windows.targets[own]):
            level = float(np.median(brightness[own & (windows.targets == target)]))
            if target in first_seen:
                other, other_level = first_seen[target]
                ratios.append((level / other_level, other))
            else:
                first_seen[target] = member.name, level
        if ratios and all(max(ratio, 1 / ratio) > MAX_LIGHT_RATIO for ratio, _ in ratios):
            ratio, other = ratios[0]
            raise ElnasError(
                f"The classes of {member.name} have {ratio:.3g} times the values that they have in "
                f"{other}, so the two scenes are in different units. Convert one, declare its "
                "scale factor in its header, or take it off the list."
            )
