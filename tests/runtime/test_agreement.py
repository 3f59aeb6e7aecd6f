"""Near-ties are no disagreement, and real faults are."""

from pathlib import Path

import numpy as np
import pytest

from elnas.errors import ElnasError
from elnas.pipeline.engines import read_card
from elnas.runtime.backends.agreement import check_agreement
from elnas.runtime.backends.base import Prediction

CLASSES = np.arange(3000, dtype=np.int32) % 3


def compare(changed, confidence):
    """Check a candidate that gives the first `changed` pixels the next class."""
    reference = Prediction(CLASSES, np.full(3000, confidence), np.zeros(3000))
    classes = np.where(np.arange(3000) < changed, (CLASSES + 1) % 3, CLASSES)
    card = read_card(Path("model.onnx"))
    return check_agreement(reference, reference._replace(classes=classes), card, "It")


def test_ties_may_fall_either_way_and_are_still_reported(toy):
    assert compare(30, 0.499).overall == 0.99


@pytest.mark.parametrize(("changed", "confidence"), [(30, 0.9), (3000, 0.4)])
def test_sure_pixels_and_mixed_up_classes_are_faults(toy, changed, confidence):
    with pytest.raises(ElnasError, match="outside the fp32 tolerance"):
        compare(changed, confidence)
