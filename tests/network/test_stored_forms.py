import os
from pathlib import Path

import pytest
import torch

from elnas.errors import ElnasError
from elnas.network.checkpoint import load_model
from elnas.network.genotype import Genotype


def test_a_genotype_beyond_its_radius_is_refused():
    with pytest.raises(ElnasError, match="exceeds the radius"):
        Genotype.parse('{"format": "elnas-genotype", "radius": 1, "pool": 2}', "g.json")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def test_a_pickle_with_code_is_never_run():
    torch.save({"format": Trap()}, "model.pt")
    with pytest.raises(ElnasError, match="holds code"):
        load_model(Path("model.pt"))
    assert not Path("sprung").exists()
