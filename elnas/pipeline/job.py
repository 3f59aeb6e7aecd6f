"""Everything that decides the result of `elnas run`."""

import hashlib
from typing import Literal

from pydantic import model_validator

from elnas.errors import ElnasError
from elnas.evaluate.splits import SplitOptions
from elnas.kernels.options import KernelOptions
from elnas.pipeline.data import SampleOptions, Sources
from elnas.records import Frozen
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions


class Job(Frozen):
    sources: Sources
    model: Literal["nas", "mkl"] = "nas"
    refit: bool = False
    splitting: SplitOptions = SplitOptions()
    sampling: SampleOptions = SampleOptions()
    training: TrainOptions = TrainOptions()
    searching: SearchOptions = SearchOptions()
    kernel: KernelOptions = KernelOptions()

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> "Job":
        searches = (
            self.searching.max_params or self.searching.min_rate or self.training.preset == "paper"
        )
        if self.model == "mkl" and searches:
            raise ElnasError("--max-params, --min-rate and --preset are for --model nas.")
        return self

    def repeat(self, index: int) -> "Job":
        """With the next seeds for the split and for training."""
        seeded = {
            name: part.model_copy(update={"seed": part.seed + index})
            for name, part in (("splitting", self.splitting), ("training", self.training))
        }
        return self.model_copy(update=seeded)

    def fingerprint(self) -> str:
        """Changes with the settings, and with an input's size or date."""
        stamps = [(file.stat().st_size, file.stat().st_mtime_ns) for file in self.sources.files()]
        return hashlib.sha256(f"{self.absolute().model_dump_json()}{stamps}".encode()).hexdigest()[
            :16
        ]
