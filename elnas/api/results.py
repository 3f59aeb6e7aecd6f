"""Scores and the results of runs, which print as the commands print them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from elnas.api.display import PrintsText
from elnas.api.model import Model, load
from elnas.errors import ElnasError
from elnas.evaluate.scores.score import Score as ScoreFields
from elnas.registry import FAMILIES
from elnas.report.text import run_text, score_text


class Score(PrintsText, ScoreFields):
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

    def __str__(self) -> str:
        return score_text(self.model_dump())


class RunResult(PrintsText, Mapping[str, Any]):
    """What `elnas.run` made. As a mapping it is `metrics`, so `result["macro_f1"]` works.

    Attributes:
        folder: Holds the model, the map, `metrics.json` and `report.html`.
        metrics: The content of `metrics.json`.
        score: The score, or None if there is none. With `repeats`, the means are in `metrics`.
    """

    def __init__(self, folder: Path, metrics: dict[str, Any]) -> None:
        self.folder = folder
        self.metrics = metrics
        self.score: Score | None = None
        self._model: Model | None = None
        if "repeats" in metrics:
            return
        if "unscored" not in metrics:
            self.score = Score(**{name: metrics[name] for name in Score.model_fields})
        has_checkpoint = FAMILIES[metrics["model"]["family"]].uses_torch
        # It is loaded now, since a later run may replace the folder's files.
        self._model = load(folder / ("model.pt" if has_checkpoint else "model.onnx"))

    @property
    def model(self) -> Model:
        """The delivered model."""
        if self._model is None:
            first = self.folder / "repeat-0" / "model.onnx"
            raise ElnasError(f"Each repeat has a model of its own. Load one, such as {first}.")
        return self._model

    def __getitem__(self, key: str) -> Any:
        return self.metrics[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def __str__(self) -> str:
        return run_text(self.metrics, self.folder)
