"""One labelling session: its scenes, its labels and their files, and its training run."""

import hashlib
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from elnas.errors import ElnasError
from elnas.files import reserve
from elnas.labelling import first_labels
from elnas.labelling.edits import Context, Edit, HistoryStep
from elnas.labelling.label_files import LabelFiles, check_output_name
from elnas.labelling.run_process import RunProcess, as_arguments
from elnas.labelling.scene_list import OpenScenes, SceneToLabel, list_scenes
from elnas.labelling.store import LabelStore
from elnas.progress import log
from elnas.scene.labels.reading import label_files
from elnas.scene.opening import input_files
from elnas.scene.options import LabelOptions, ReadOptions, SensorOptions
from elnas.scene.tables import is_list

if TYPE_CHECKING:
    from elnas.labelling.analysis import Analysis

RETRY_SECONDS = 3  # after a failed save
SNAPSHOT = "training_labels"  # the copy of the labels that a run reads, in its folder


class LabelJob(NamedTuple):
    """The arguments of `elnas label`."""

    scene: Path
    output: Path
    labels: Path | None = None
    read: ReadOptions = ReadOptions()
    meaning: LabelOptions = LabelOptions()
    sensor: SensorOptions = SensorOptions()
    run_arguments: Sequence[str] = ()  # more options for `elnas run`
    overwrite: bool = False

    @property
    def run_folder(self) -> Path:
        return self.output.with_name(f"{self.output.stem}_run")


@contextmanager
def open_workspace(job: LabelJob) -> Iterator["Workspace"]:
    """Lock the outputs and load the labels. At the end, stop any run and save once more."""
    check_output_name(job.output, is_list(job.scene))
    resamples = {"resample": True} if job.sensor.resample_to else {}
    scenes = list_scenes(job.scene, job.labels, job.read.model_copy(update=resamples))
    files = LabelFiles(job.output, scenes)
    earlier = files.earlier_rasters()
    continued = {path.resolve() for path in files.paths} if earlier and not job.overwrite else set()
    inputs = [path for path in _inputs(job, scenes) if path.resolve() not in continued]
    with reserve(files.paths, inputs, overwrite=True):
        if not job.overwrite:
            files.refuse_others(earlier.values())
        readers = OpenScenes(scenes)
        if continued:
            store = first_labels.resume(scenes, earlier, job.meaning)
            log.info(f"Continuing with the {store.counts().total():,} labels in {job.output}.")
            given = [*job.meaning.files, *(scene.labels for scene in scenes)]
            if any(path and path.resolve() not in continued for path in given):
                log.info("The given labels are not read again, unless you pass --overwrite.")
            files.save(store)
            files.update_list()
        elif any(path.exists() for path in files.paths):
            store = first_labels.start_again(scenes, earlier, job.meaning)
            files.save(store)
            files.write_list()
        else:
            store = first_labels.start(scenes, job.meaning)
            files.save(store)
        workspace = Workspace(job, readers, store, files)
        try:
            yield workspace
        finally:
            workspace.run.cancel()
            if error := workspace.save():
                raise ElnasError(
                    f"{error}\nThe last changes are not saved. The browser keeps them, and sends "
                    "them again when you restart elnas label on the same port."
                )


def _inputs(job: LabelJob, scenes: Sequence[SceneToLabel]) -> list[Path]:
    named = [job.scene, job.sensor.resample_to, *job.meaning.files]
    files = []
    for scene in scenes:
        named += [scene.row.scene, scene.row.split, *scene.read.references]
        files += label_files(scene.labels) if scene.labels else []
    return files + [file for path in named if path for file in input_files(path)]


class Workspace:
    """Applies edits one at a time, and saves after each. It is thread-safe.

    Attributes:
        key: Identifies these labels to a browser, also after a restart.
        lock: Held while the store is read or changed.
    """

    def __init__(
        self, job: LabelJob, readers: OpenScenes, store: LabelStore, files: LabelFiles
    ) -> None:
        self.job = job
        self.scenes = readers.scenes
        self.readers = readers
        self.store = store
        self.run = RunProcess(job.run_folder)
        self.lock = threading.RLock()
        identity = [job.output.resolve(), *(scene.row.scene.resolve() for scene in self.scenes)]
        self.key = hashlib.sha256(b"\0".join(map(os.fsencode, identity))).hexdigest()[:16]
        self._files = files
        self._save_error: str | None = None
        self._failed_at = 0.0
        self._applied: set[str] = set()
        self._analysis: Analysis | None = None
        self._analysis_lock = threading.Lock()

    def analysis(self) -> "Analysis":
        """Return the analysis. It starts on first use, so that the first picture does not wait."""
        with self._analysis_lock:
            if self._analysis is None:
                from elnas.labelling.analysis import Analysis

                sensor = self.job.sensor.resample_to
                self._analysis = Analysis(self.readers, self.store, self.lock, sensor)
            return self._analysis

    def edit(self, edit_id: str, edit: Edit) -> str | None:
        """Apply an edit and save. Return the title of the change, or None if nothing changed.

        A browser repeats an edit until it hears that it is saved, so each id counts once.
        """
        with self.lock:
            if edit_id in self._applied:
                return None
            if isinstance(edit, HistoryStep):
                change = self.store.undo() if edit.kind == "undo" else self.store.redo()
            else:
                change = edit.change(Context(self.store, self.analysis))
                if not change.patches and change.classes in (None, self.store.classes):
                    return None
                self.store.apply(change)
            self._applied.add(edit_id)
            self.save()
            return change.title

    def save(self) -> str | None:
        """Write what is unsaved. Return the error if that fails."""
        with self.lock:
            try:
                self._files.save(self.store)
            except (ElnasError, OSError) as error:
                message = f"{error}." if isinstance(error, OSError) else str(error)
                if self._save_error is None:
                    log.warning(f"The labels are not saved: {message}")
                self._save_error, self._failed_at = message, time.monotonic()
            else:
                if self._save_error:
                    log.info(f"The labels are saved in {self.job.output} again.")
                self._save_error = None
            return self._save_error

    def train(self, scored: bool) -> None:
        """Start `elnas run` on a copy of the labels, so that painting can go on."""
        job = self.job
        with self.lock:
            counts = self.store.counts()
            if len(counts) < 2:
                raise ElnasError("Label at least two classes first.")
            if self.run.is_running:
                raise ElnasError("A run is in progress. Wait for it, or cancel it.")
            copy = LabelFiles(job.run_folder / f"{SNAPSHOT}{job.output.suffix}", self.scenes)
            copy.write(self.store, range(len(self.scenes)))
            copy.write_list()
            inputs = [copy.output] if copy.is_list else [job.scene, copy.output]
            arguments = [*as_arguments(job.read), *as_arguments(job.sensor)]
            if self.store.background in counts:
                arguments.append(f"--background={self.store.background}")
            if not scored:
                arguments.append("--folds=0")
            self.run.start(inputs, [*arguments, *job.run_arguments], self.store.revision)

    def state(self) -> dict[str, Any]:
        """Return all that the page shows and that can change. A failed save is tried again."""
        with self.lock:
            if self._save_error and time.monotonic() > self._failed_at + RETRY_SECONDS:
                self.save()
            store = self.store
            counts = store.counts()
            return {
                "saveError": self._save_error,
                "revision": store.revision,
                "classes": [
                    item.model_dump() | {"pixels": counts[key]}
                    for key, item in store.classes.items()
                ],
                "background": store.background,
                "sceneLabels": [labels.counts.total() for labels in store.scenes],
                "undo": store.undo_steps[-1].title if store.undo_steps else None,
                "redo": store.redo_steps[-1].title if store.redo_steps else None,
                "run": self.run.state(),
            }
