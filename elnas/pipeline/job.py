"""Everything that decides the result of `elnas run`."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, model_validator

from elnas.errors import ElnasError, Option, refuse_unused
from elnas.evaluate.splits import SplitOptions
from elnas.kernels.options import KernelOptions
from elnas.pipeline.data import SampleOptions, Sources
from elnas.records import Frozen
from elnas.registry import FAMILIES, NETWORK, FamilyName
from elnas.scene.base import Scene
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions

SPLIT_OPTIONS = {"protocol", "unit", "train", "val"}  # any of them asks for one split
DEFAULT_FOLDS = 3
MAX_FOLDS = 20


class Job(Frozen):
    """The inputs and settings of a run. A setting that would have no effect is refused."""

    sources: Sources
    model: FamilyName = Field(NETWORK.name, description="A searched network, or a kernel machine.")
    folds: int | None = Field(
        None,
        ge=0,
        le=MAX_FOLDS,
        description=f"Cross-validation folds, {DEFAULT_FOLDS} by default; 0 skips the score.",
    )
    refit: bool = Field(False, description="After scoring a split, train again on all labels.")
    splitting: SplitOptions = SplitOptions()
    sampling: SampleOptions = SampleOptions()
    training: TrainOptions = TrainOptions()
    searching: SearchOptions = SearchOptions()
    kernel: KernelOptions = KernelOptions()

    @model_validator(mode="after")
    def _options_suit_the_family(self) -> "Job":
        family = FAMILIES[self.model]
        own = type(self.family_options).model_fields.keys()
        for other in FAMILIES.values():
            unused = getattr(self, other.settings).model_fields_set - own
            if other.uses_torch and not family.uses_torch:
                used = {"seed"} if self.training.device == "cuda" else {"seed", "device"}
                unused |= self.training.model_fields_set - used
            instead = "use ", Option("model", other.name)
            refuse_unused(unused, f"on {family.noun}", instead=instead)
        return self

    @model_validator(mode="after")
    def _one_way_to_score(self) -> "Job":
        asked = SPLIT_OPTIONS & self.splitting.model_fields_set
        if self.splitting.protocol == "random":
            random = Option("protocol", "random")
            refuse_unused(asked & {"unit"}, "with ", random, ", which draws single pixels")
        if not asked and self.folds is None:
            return self
        if self.folds == 1:
            advice = " leaves nothing to train on. Give 2 or more, or 0 for no score."
            raise ElnasError(Option("folds", 1), advice)
        if all(entry.has_roles for entry in self.sources.entries()):
            refuse_unused(asked, "where a split or a list's roles are given")
        if self.folds is not None and not self.cross_validates:
            refuse_unused(["folds"], "with a split, roles or split options, which fix the test set")
        return self

    @property
    def cross_validates(self) -> bool:
        """Whether all labels train, since no split, role or split option names test pixels.

        `unit` alone asks for a split, and together with `folds` says what a fold holds out.
        """
        asked = SPLIT_OPTIONS & self.splitting.model_fields_set
        if self.folds:
            asked -= {"unit"}
        return not asked and not any(entry.has_roles for entry in self.sources.entries())

    @property
    def fold_count(self) -> int:
        """How many folds are asked for: 0 with a split, or where the score is skipped."""
        if not self.cross_validates:
            return 0
        return DEFAULT_FOLDS if self.folds is None else self.folds

    @property
    def family_options(self) -> Any:
        """The chosen family's settings. An option that families share may be given in either's."""
        given: dict[str, Any] = {}
        for family in FAMILIES.values():
            for name, value in (
                getattr(self, family.settings).model_dump(exclude_unset=True).items()
            ):
                if given.setdefault(name, value) != value:
                    raise ElnasError(f"The families' settings disagree about {name}. Set it once.")
        return getattr(self, FAMILIES[self.model].settings).from_options(given)

    def repeat(self, index: int) -> "Job":
        """Return the job with the seeds of the split and of training raised by `index`."""
        splitting = self.splitting.model_copy(update={"seed": self.splitting.seed + index})
        training = self.training.model_copy(update={"seed": self.training.seed + index})
        return self.model_copy(update={"splitting": splitting, "training": training})

    def files(self) -> list[Path]:
        """Return every file that the job reads."""
        return [*self.sources.files(), *filter(None, [self.searching.profile])]

    def fingerprint(self) -> str:
        """Return a hash of the settings, each input file's size and date, and each array."""
        job = self.absolute()
        digest = hashlib.sha256(job.model_dump_json(exclude={"sources", "folds"}).encode())
        digest.update(f"{self.cross_validates} {self.fold_count}".encode())
        for _, value in job.sources:
            if isinstance(value, Scene) and not any(f.is_file() for f in value.meta.files):
                value = value.read()
            if isinstance(value, np.ndarray):
                digest.update(f"{value.shape}{value.dtype}".encode())
                for line in value:
                    digest.update(line.tobytes())
            else:
                digest.update(
                    repr(value.meta.files if isinstance(value, Scene) else value).encode()
                )
        for file in self.files():
            digest.update(f"{file.stat().st_size} {file.stat().st_mtime_ns}".encode())
        return digest.hexdigest()[:16]
