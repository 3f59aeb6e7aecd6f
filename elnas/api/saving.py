"""A model's forms in memory, and the files that are written from them."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from elnas.errors import ElnasError
from elnas.files import write_atomic
from elnas.pipeline.export import export_model
from elnas.pipeline.output.claims import claim_outputs
from elnas.runtime.model.card import ModelCard, Precision
from elnas.scene.opening import SceneSource
from elnas.scene.options import ReadOptions

if TYPE_CHECKING:
    from elnas.network import checkpoint

PRECISIONS = get_args(Precision)


@dataclass(frozen=True)
class ModelArtifacts:
    """What is at hand of one model. No file that it came from is needed again."""

    name: str  # in messages
    card: ModelCard
    onnx: bytes | None  # None for an engine without its ONNX file
    network: "checkpoint.Model | None" = None  # what a .pt file holds

    def graph(self, purpose: str) -> bytes:
        """Return the ONNX file's content, or say that it is needed for `purpose`."""
        if self.onnx is None:
            beside = Path(self.name).with_suffix(".onnx")
            raise ElnasError(f"{purpose} needs {beside} beside {self.name}. Copy it there.")
        return self.onnx

    def save(self, path: Path, overwrite: bool) -> None:
        """Write the `.pt` or the `.onnx` form, as the suffix of `path` asks."""
        if path.suffix not in (".pt", ".onnx"):
            raise ElnasError(f"{path}: a model is saved as .pt or .onnx. export() builds a .trt.")
        with claim_outputs([path], overwrite=overwrite):
            if path.suffix == ".onnx":
                write_atomic(path, self.graph("Saving"))
            else:
                self._save_network(path)

    def export(
        self,
        path: Path,
        precision: Precision | None,
        scene: SceneSource | None,
        read: ReadOptions,
        overwrite: bool,
    ) -> None:
        """Write what `elnas export` writes from the fullest form at hand."""
        if precision is not None and str(precision) not in PRECISIONS:
            raise ElnasError(f'`precision` is "fp32", "fp16" or "int8", and got {precision!r}.')
        if path.suffix not in (".onnx", ".trt"):
            raise ElnasError(f"{path}: a model is exported as .onnx or .trt. save() writes a .pt.")
        is_unchanged = precision in (None, self.card.precision) and path.suffix == ".onnx"
        if is_unchanged and self.network is None:
            if scene is not None:
                raise ElnasError("`scene` has no effect: the ONNX file is written as it is.")
            self.save(path, overwrite)
            return
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder) / ("model.onnx" if self.network is None else "model.pt")
            self.save(source, overwrite=False)
            try:
                export_model(source, path, precision, scene, read, overwrite)
            except ElnasError as error:
                error.args = (str(error).replace(str(source), self.name),)
                raise

    def _save_network(self, path: Path) -> None:
        if self.network is None:
            reason = (
                "A kernel machine has no .pt form"
                if self.card.family == "mkl"
                else f"{self.name} is exported, and no longer holds the network that a .pt keeps"
            )
            raise ElnasError(f"{reason}. Save it as {path.with_suffix('.onnx')}.")
        from elnas.network.checkpoint import save_model

        save_model(path, self.network, self.card)
