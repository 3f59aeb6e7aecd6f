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
from elnas.runtime.card import ModelCard
from elnas.scene.base import reading_errors
from elnas.scene.sampling.samples import Windows, unplaced

FORMAT = "elnas-checkpoint"
VERSION = 2
KEPT_BYTES = 12 << 20  # of training windows


@dataclass(frozen=True)
class Model:
    front: FrontEnd
    network: Network
    inverse_temperature: float  # 1 / temperature
    novelty: Novelty
    windows: Windows  # some that it was trained on: for parity, INT8 ranges and rehearsal

    @property
    def genotype(self) -> Genotype:
        return self.network.genotype


def keep_windows(windows: Windows, seed: int) -> Windows:
    return windows.at_most(max(KEPT_BYTES // windows.values[0].nbytes, 1), seed)


def save_model(path: Path, model: Model, card: ModelCard) -> None:
    arrays = {
        "front": vars(model.front),
        "novelty": {**vars(model.novelty.front), "centres": model.novelty.centres},
        "windows": {k: v for k, v in vars(model.windows).items() if k != "places"},
    }
    content = {
        "format": FORMAT,
        "version": VERSION,
        "card": card.model_dump_json(),
        "genotype": model.genotype.model_dump_json(),
        "inverse_temperature": model.inverse_temperature,
        "weights": {name: value.cpu() for name, value in model.network.state_dict().items()},
        **{k: {n: torch.tensor(a) for n, a in group.items()} for k, group in arrays.items()},
    }
    with atomic(path) as draft, draft.open("wb") as file:
        torch.save(content, file)


def load_model(path: Path) -> tuple[Model, ModelCard]:
    if not path.is_file():
        raise ElnasError(f"{path} does not exist.")
    with reading_errors(path):
        content = _read(path)
        card, genotype = (
            ModelCard.parse(content["card"], path),
            Genotype.parse(content["genotype"], path),
        )
        front, novelty, windows = (
            {name: np.asarray(tensor) for name, tensor in content[key].items()}
            for key in ("front", "novelty", "windows")
        )
        network = Network(genotype, front["matrix"].shape[1], len(card.classes))
        network.load_state_dict(content["weights"])
        centres = novelty.pop("centres")
        parts = (
            float(content["inverse_temperature"]),
            Novelty(FrontEnd(**novelty), centres),
            Windows(**windows, places=unplaced(len(windows["targets"]))),
        )
        return Model(FrontEnd(**front), network.eval(), *parts), card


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
