"""How often a score's 95% interval holds the true score, on the fields of Indian Pines.

In each simulated map, every field has an error rate of its own, and its errors go to one other
class. The true score is that of the expected confusion matrix: what new fields would give.
"""

import argparse

import numpy as np

from benchmarks import common
from benchmarks.common import RUNS, print_table, remembered
from elnas.evaluate.geometry import number_objects
from elnas.evaluate.scores.intervals import ObjectGroups, object_intervals
from elnas.evaluate.scores.metrics import matrix_scores
from elnas.scene.labels.reading import read_ids

ACCURACIES = (0.995, 0.98, 0.9, 0.7)
ERRORS = {"Scattered pixels": 50.0, "Parts of fields": 2.0, "Whole fields": 0.05}  # Beta's a + b
SCORES = ("macro_f1", "oa")


def coverage(labels: np.ndarray, accuracy: float, evenness: float, maps: int) -> dict[str, float]:
    """The percent of intervals that hold each true score, and their median width."""
    tested = labels > 0
    classes = int(labels.max())
    index = np.where(tested, labels - 1, classes)
    truth = index[tested]
    groups = ObjectGroups(classes).assign(index, tested)
    fields = np.unique(number_objects(index)[tested], return_inverse=True)[1]
    class_of_field = np.zeros(fields.max() + 1, int)
    class_of_field[fields] = truth

    sizes = np.bincount(truth)
    mistakes = sizes * (1 - np.eye(classes))  # a large class draws more of them
    mistakes /= mistakes.sum(1, keepdims=True)
    expected = sizes[:, None] * (accuracy * np.eye(classes) + (1 - accuracy) * mistakes)
    true_scores = matrix_scores(np.pad(expected, ((0, 0), (0, 1))))

    rng = np.random.default_rng(0)
    bounds = []
    for _ in range(maps):
        rates = rng.beta(evenness * (1 - accuracy), evenness * accuracy, len(class_of_field))
        taken_for = rng.multinomial(1, mistakes[class_of_field]).argmax(1)
        predicted = np.where(rng.random(len(truth)) < rates[fields], taken_for[fields], truth)
        counts = np.zeros((classes, groups.max() + 1, classes + 1), int)
        np.add.at(counts, (truth, groups, predicted), 1)
        found = object_intervals(counts)
        bounds.append([found[name] for name in SCORES])
    result = {}
    for name, (low, high) in zip(SCORES, np.transpose(bounds, (1, 2, 0)), strict=True):
        result[name] = 100 * np.mean((low <= true_scores[name]) & (true_scores[name] <= high))
        result[f"{name}_width"] = 100 * np.median(high - low)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--maps", type=int, default=400, help="for each case")
    maps = parser.parse_args().maps
    labels = read_ids(str(common.sources("indian_pines_random").labels))[0]
    rows = []
    for errors, evenness in ERRORS.items():
        for accuracy in ACCURACIES:
            kept = RUNS / "intervals" / f"{evenness}-{accuracy}-{maps}.json"
            found = remembered(kept, coverage, labels, accuracy, evenness, maps)
            cells = [f"{found[name]:.0f} ({found[f'{name}_width']:.0f})" for name in SCORES]
            rows.append([errors, f"{100 * accuracy:g}", *cells])
    print_table(["Errors", "True OA", "Macro-F1 covered (width)", "OA covered (width)"], rows)


if __name__ == "__main__":
    main()
