"""The search for a few bands: add the best one at a time, then exchange bands while that helps."""

from collections.abc import Sequence

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.scene.sampling.samples import Samples
from elnas.scene.schema import Bands
from elnas.scene.values.responses import GAP_STEPS
from elnas.search.separability import Separability
from elnas.training.inputs import TrainingSet

MAX_ROUNDS = 6  # of exchanges
MIN_GAIN = 1e-4  # the share of the confusion that an exchange must remove


def choose_bands(
    samples: Samples, count: int, ranges: int | None, seed: int, step: int = 1
) -> list[int]:
    """Return the file's indices of the bands that best separate the training windows' classes.

    Args:
        samples: The windows, with all usable bands. Validation windows take no part.
        count: The most bands.
        ranges: The most runs of neighbouring bands that they may lie in, or None for any number.
        seed: Repeats a result.
        step: Each run's first band, counted from 0, and its length are multiples of this.
    """
    used = np.array(samples.bands.used)
    follows = follows_previous(samples.bands)
    starts = [
        start
        for start in np.flatnonzero(used % step == 0)
        if follows[start + 1 : start + step].sum() == step - 1
    ]
    if not starts:
        raise ElnasError(
            f"There are no {step} adjacent usable bands. Lower ", Option("band_step"), "."
        )
    blocks = np.add.outer(starts, np.arange(step))
    block_follows = follows[starts] & (np.diff(starts, prepend=-1) == step)
    judge = Separability(TrainingSet(samples, normalise=True), seed)
    search = BandSearch(_BlockJudge(judge, blocks), block_follows, ranges or count)
    return used[blocks[search.run(count // step)].ravel()].tolist()


class _BlockJudge:
    """Judges sets of `[blocks, step]` neighbouring bands. A new one counts by its best band."""

    def __init__(self, judge: Separability, blocks: np.ndarray) -> None:
        self._judge = judge
        self._blocks = blocks

    def confusion(self, chosen: list[int]) -> float:
        return self._judge.confusion(self._blocks[chosen].ravel().tolist())

    def confusion_with_each(self, chosen: list[int]) -> np.ndarray:
        each = self._judge.confusion_with_each(self._blocks[chosen].ravel().tolist())
        return each[self._blocks].min(1)


def follows_previous(bands: Bands) -> np.ndarray:
    """Return which of the used bands lie right beside the used one before them on the sensor."""
    follows = np.diff(bands.used) == 1
    if bands.wavelengths and follows.any():
        steps = np.abs(np.diff(bands.wavelengths))
        follows &= steps <= GAP_STEPS * np.median(steps[follows])
    return np.append(False, follows)


class BandSearch:
    """A local search over sets of positions, which never have more than `ranges` runs."""

    def __init__(self, judge: Separability | _BlockJudge, follows: np.ndarray, ranges: int) -> None:
        self._judge = judge
        self._follows = follows
        self._ranges = ranges

    def run(self, count: int) -> list[int]:
        """Return the best set found, in ascending order."""
        chosen = self._grow([], count)
        for _ in range(MAX_ROUNDS):
            before = chosen
            for band in before:
                chosen = self._better(chosen, self._grow(_without(chosen, [band]), count))
            if self._ranges < count:
                for run in self._runs(chosen):
                    chosen = self._better(chosen, self._grow(self._moved(chosen, run), count))
            if chosen == before:
                break
        return chosen

    def _grow(self, chosen: list[int], count: int) -> list[int]:
        """Add the best band that the limit on runs admits, until there are enough or none is."""
        while len(chosen) < count:
            confusions = self._judge.confusion_with_each(chosen)
            confusions[self._runs_with_each(chosen) > self._ranges] = np.inf
            if not np.isfinite(confusions).any():
                break
            chosen = sorted([*chosen, int(confusions.argmin())])
        return chosen

    def _moved(self, chosen: list[int], run: list[int]) -> list[int]:
        """Return the set with this run at its best place, which single exchanges cannot reach."""
        others = _without(chosen, run)
        stretches = np.cumsum(~self._follows)
        trials = [chosen]
        for start in range(0, len(stretches) - len(run) + 1, max(len(run) // 4, 1)):
            place = np.arange(start, start + len(run))
            trial = sorted({*others, *place[stretches[place] == stretches[start]].tolist()})
            if len(self._runs(trial)) <= self._ranges:
                trials.append(trial)
        return min(trials, key=self._judge.confusion)

    def _better(self, chosen: list[int], trial: list[int]) -> list[int]:
        if trial == chosen or len(self._runs(trial)) > self._ranges:
            return chosen
        bar = (1 - MIN_GAIN) * self._judge.confusion(chosen)
        return trial if self._judge.confusion(trial) < bar else chosen

    def _runs(self, chosen: list[int]) -> list[list[int]]:
        runs: list[list[int]] = []
        for band in chosen:
            if runs and runs[-1][-1] == band - 1 and self._follows[band]:
                runs[-1].append(band)
            else:
                runs.append([band])
        return runs

    def _runs_with_each(self, chosen: list[int]) -> np.ndarray:
        """Return how many runs there would be with each band added to the set."""
        is_chosen = np.isin(np.arange(len(self._follows)), chosen)
        joins_previous = self._follows & np.roll(is_chosen, 1)
        joins_next = np.roll(self._follows & is_chosen, -1)
        return len(self._runs(chosen)) + 1 - joins_previous - joins_next


def _without(chosen: Sequence[int], removed: Sequence[int]) -> list[int]:
    return [band for band in chosen if band not in removed]
