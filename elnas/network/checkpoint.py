"""A trained network with its front end and novelty score, and the `.pt` file that holds them."""

import pickle
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from elnas.errors import ElnasError
from elnas.features.front import FrontEnd
from elnas.features.novelty import Novelty
from elnas.files import atomic
from elnas.network.genotype import Genotype
from elnas.network.network import Network
from elnas.runtime.model.card import ModelCard
from elnas.scene.base import reading_errors
from elnas.scene.sampling.samples import Samples, Windows, unplaced

FORMAT = "elnas-checkpoint"
VERSION = 3
KEPT_BYTES = 12 << 20  # of training windows
KEPT_PIXELS = 250_000  # in those windows, all of which every export is checked on
KEPT_SCENE_SPECTRA = 512  # spectra


@dataclass(frozen=True)
class Model:
    """All that it takes to map with a network, to export it and to adapt it."""

    front: FrontEnd
    network: Network
    inverse_temperature: float
    novelty: Novelty
    windows: Windows  # some that it was trained on: for parity, INT8 ranges and rehearsal
    scene_spectra: np.ndarray | None = None  # from all over those scenes

    @property
    def genotype(self) -> Genotype:
        return self.network.genotype


def keep_windows(samples: Samples, radius: int, seed: int) -> Windows:
    """Return as many training windows as a model file may hold, for a model of this radius."""
    pixels = (2 * max(radius, samples.train.radius) + 1) ** 2
    count = min(KEPT_BYTES // (4 * pixels * len(samples.bands.used)), KEPT_PIXELS // pixels)
    return samples.wide_windows(radius, max(count, 1), seed)


def keep_scene_spectra(*parts: np.ndarray | None) -> np.ndarray | None:
    """Return as many of these spectra as a model file holds, or None if there are none."""
    given = [part for part in parts if part is not None]
    kept = [part[:: -(-len(part) * len(given) // KEPT_SCENE_SPECTRA)] for part in given]
    return np.concatenate(kept) if kept else None


def save_model(path: Path, model: Model, card: ModelCard) -> None:
    """Write tensors and text only, so that the file loads without running any code."""
    windows = model.windows
    arrays = {
        "front": vars(model.front),
        "novelty": {**vars(model.novelty.front), "centres": model.novelty.centres},
        "windows": {"values": windows.values, "valid": windows.valid, "targets": windows.targets},
    }
    content: dict[str, object] = {
        "format": FORMAT,
        "version": VERSION,
        "card": card.model_dump_json(),
        "genotype": model.genotype.model_dump_json(),
        "inverse_temperature": model.inverse_temperature,
        "weights": {name: value.cpu() for name, value in model.network.state_dict().items()},
    }
    if model.scene_spectra is not None:
        content["ground"] = torch.tensor(model.scene_spectra)
    for key, group in arrays.items():
        content[key] = {name: torch.tensor(array) for name, array in group.items()}
    with atomic(path) as draft, draft.open("wb") as file:
        torch.save(content, file)


def load_model(path: Path) -> tuple[Model, ModelCard]:
    """Return the model in a `.pt` file of any version, on the CPU, and its card."""
    if not path.is_file():
        raise ElnasError(f"{path} does not exist.")
    with reading_errors(path):
        content = _read(path)
        card = ModelCard.parse(content["card"], path)
        front = FrontEnd(**_arrays(content["front"]))
        genotype = Genotype.parse(content["genotype"], path)
        network = Network(genotype, front.matrix.shape[1], len(card.classes))
        network.load_state_dict(content["weights"])
        novelty = _arrays(content["novelty"])
        centres = novelty.pop("centres")
        windows = _arrays(content["windows"])
        model = Model(
            front=front,
            network=network.eval(),
            inverse_temperature=float(content["inverse_temperature"]),
            novelty=Novelty(FrontEnd(**novelty), centres),
            windows=Windows(**windows, places=unplaced(len(windows["targets"]))),
            scene_spectra=content["ground"].numpy() if "ground" in content else None,
        )
    return model, card


def _arrays(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def _read(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if member := archive.testzip():  # torch itself skips the checksums
            raise ElnasError(f"{path} is damaged: the checksum of {member} does not match.")
    try:
        content = torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ElnasError(f"{path} is a pickle that holds code, which is never run.") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ElnasError(f"{path} is a torch file, but not a model that elnas trained.")
    if content["version"] > VERSION:
        raise ElnasError(
            f"{path} has version {content['version']}, and this elnas reads up to version "
            f"{VERSION}. Upgrade elnas."
        )
    return _from_version_1(content) if content["version"] == 1 else content


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content under the names of version 2, in which each weight has a module."""
    weights = {
        re.sub(r"\.(expand|kernel|taps)$", r".\1.weight", name): value
        for name, value in content["weights"].items()
    }
    return {**content, "weights": weights, "inverse_temperature": content["sharpness"]}
