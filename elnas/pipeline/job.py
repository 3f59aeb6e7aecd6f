"""Everything that decides the result of `elnas run`."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from pydantic import Field, model_validator

from elnas.errors import ElnasError
from elnas.evaluate.splits import SplitOptions
from elnas.kernels.options import KernelOptions
from elnas.pipeline.data import SampleOptions, Sources
from elnas.records import Frozen
from elnas.scene.base import Scene
from elnas.search.options import SearchOptions
from elnas.training.options import TrainOptions

Options = TypeVar("Options", bound=Frozen)

# The front end's settings are fields of both families' options, and reach both from either.
SHARED_OPTIONS = SearchOptions.model_fields.keys() & KernelOptions.model_fields.keys()
SPLIT_OPTIONS = {"protocol", "unit", "train", "val"}  # any of them asks for one split
DEFAULT_FOLDS = 3
MOST_FOLDS = 20


class Job(Frozen):
    """The inputs and settings of a run. A setting that would have no effect is refused."""

    sources: Sources
    model: Literal["nas", "mkl"] = "nas"
    folds: int | None = Field(None, ge=0, le=MOST_FOLDS)  # 3 unless there is a split
    refit: bool = False
    splitting: SplitOptions = SplitOptions()
    sampling: SampleOptions = SampleOptions()
    training: TrainOptions = TrainOptions()
    searching: SearchOptions = SearchOptions()
    kernel: KernelOptions = KernelOptions()

    @model_validator(mode="after")
    def _options_suit_the_family(self) -> "Job":
        for name in SHARED_OPTIONS & self.searching.model_fields_set & self.kernel.model_fields_set:
            if getattr(self.searching, name) != getattr(self.kernel, name):
                raise ElnasError(f"`searching` and `kernel` disagree about {name}. Set it once.")
        if self.model == "nas":
            unused = self.kernel.model_fields_set - SHARED_OPTIONS
            refuse_unused(unused, "on a network", "pass --model mkl")
        else:
            unused = self.searching.model_fields_set - SHARED_OPTIONS
            unused |= self.training.model_fields_set - {"seed", "device"}
            if self.training.device == "cuda":
                unused.add("device")
            refuse_unused(unused, "on the kernel machine", "use --model nas")
        return self

    @model_validator(mode="after")
    def _one_way_to_score(self) -> "Job":
        asked = SPLIT_OPTIONS & self.splitting.model_fields_set
        if self.splitting.protocol == "random":
            refuse_unused(asked & {"unit"}, "with --protocol random, which draws single pixels")
        if not asked and self.folds is None:
            return self
        check_folds(self.folds)
        has_roles = [entry.has_roles for entry in self.sources.entries()]
        if all(has_roles):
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
    def search_options(self) -> SearchOptions:
        """`searching`, with the front end's settings that were given in `kernel`."""
        return _with_shared(self.searching, self.kernel)

    @property
    def kernel_options(self) -> KernelOptions:
        """`kernel`, with the front end's settings that were given in `searching`."""
        return _with_shared(self.kernel, self.searching)

    def repeat(self, index: int) -> "Job":
        """Return the job with the seeds of the split and of training raised by `index`."""
        splitting = self.splitting.model_copy(update={"seed": self.splitting.seed + index})
        training = self.training.model_copy(update={"seed": self.training.seed + index})
        return self.model_copy(update={"splitting": splitting, "training": training})

    def files(self) -> list[Path]:
        """Return every file that the job reads."""
        if self.searching.profile:
            return [*self.sources.files(), self.searching.profile]
        return self.sources.files()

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


def check_folds(folds: int | None) -> None:
    """Refuse a single fold, which would leave nothing to train on."""
    if folds == 1:
        raise ElnasError("--folds 1 leaves nothing to train on. Give 2 or more, or 0 for no score.")


def refuse_unused(fields: Iterable[str], where: str, alternative: str | None = None) -> None:
    """Raise an error that names these settings as options without effect, if there are any."""
    options = [f"--{name.replace('_', '-')}" for name in sorted(fields)]
    if not options:
        return
    verb, pronoun = ("has", "it") if len(options) == 1 else ("have", "them")
    advice = f"Leave {pronoun} out, or {alternative}" if alternative else f"Leave {pronoun} out"
    raise ElnasError(f"{', '.join(options)} {verb} no effect {where}. {advice}.")


def _with_shared(options: Options, other: Frozen) -> Options:
    given = SHARED_OPTIONS & other.model_fields_set
    return options.model_copy(update={name: getattr(other, name) for name in given})
