"""Scores and the results of runs, which print as the commands print them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from elnas.api.display import text_html
from elnas.api.loading import load
from elnas.api.model import Model
from elnas.errors import ElnasError
from elnas.evaluate import score as scores
from elnas.report.text import repeats_text, run_text, score_text


class Score(scores.Score):
    """A map's score. Each figure is a fraction from 0 to 1, and `model_dump()` gives a dict.

    Attributes:
        macro_f1: The mean F1 of the classes that have test pixels.
        oa: The overall accuracy.
        aa: The mean recall of the classes.
        kappa: Cohen's kappa.
        intervals: The 95% interval of each of those four, by name.
        per_class: Each class's `id`, `name`, `pixels`, `f1`, `recall` and `precision`.
        confusion: Truth down and map across; the last column is blank, unknown or no class.
        leakage: Its `verdict` is "leak-free", "leaks" or "unverified", with an `explanation`.
    """

    def __repr__(self) -> str:
        return score_text(self.model_dump())

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return text_html(str(self))


@dataclass(frozen=True)
class RunResult:
    """What `elnas.run` made.

    Attributes:
        folder: Holds the model, the map, `metrics.json` and `report.html`.
        metrics: The content of `metrics.json`. `result["macro_f1"]` reads it too.
    """

    folder: Path
    metrics: dict[str, Any]

    @cached_property
    def score(self) -> Score | None:
        """The score, or None if there is none. With `repeats`, the means are in `metrics`."""
        if self._is_repeated or "unscored" in self.metrics:
            return None
        return Score(**{name: self.metrics[name] for name in Score.model_fields})

    @cached_property
    def model(self) -> Model:
        """The delivered model, loaded from the folder."""
        if self._is_repeated:
            first = self.folder / "repeat-0" / "model.onnx"
            raise ElnasError(f"Each repeat has a model of its own. Load one, such as {first}.")
        checkpoint = self.folder / "model.pt"
        return load(checkpoint if checkpoint.is_file() else self.folder / "model.onnx")

    def __getitem__(self, key: str) -> Any:
        return self.metrics[key]

    def __repr__(self) -> str:
        text = repeats_text(self.metrics) if self._is_repeated else run_text(self.metrics)
        return f"{text}\n\nThe results are in {self.folder}."

    def _repr_html_(self) -> str:
        return text_html(str(self))

    @property
    def _is_repeated(self) -> bool:
        return "repeats" in self.metrics
