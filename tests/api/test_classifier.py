"""`elnas.Classifier` among scikit-learn's tools."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import elnas
from tests.toys import toy_scene

CUBE, LABELS = toy_scene(rows=3)
X, Y = CUBE.reshape(-1, 12), LABELS.ravel()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("parameters", [{"model": "mkl"}, {"effort": 0.05}], ids=str)
def test_scikit_learns_own_checks(parameters):
    results = check_estimator(elnas.Classifier(**parameters))
    assert {result["status"] for result in results} <= {"passed", "skipped"}


@pytest.mark.parametrize(
    "labels",
    [[0, 1, 2], [-5, 0, 10**12], ["oak", "ash", "Oak"], ["", " ", "a,b\n"], [False, True, True]],
    ids=str,
)
def test_any_labels_come_back(labels):
    y = np.array(labels)[np.searchsorted([1, 3, 7], Y)]
    assert np.array_equal(elnas.Classifier("mkl").fit(X, y).predict(X), y)


def test_rows_of_zeros_and_constant_columns_are_data():
    spectra = np.column_stack([X, np.full(len(X), 5)]).astype(float)
    spectra[Y == 3] = 0
    spectra[:, 0] = 0
    classifier = elnas.Classifier("mkl").fit(spectra, Y)
    assert np.array_equal(classifier.predict(spectra), Y)
    assert np.array_equal(classifier.predict(np.zeros((100, 13))), np.full(100, 3))


def test_it_is_tuned_in_a_pipeline_on_centred_data():
    pipeline = make_pipeline(StandardScaler(), elnas.Classifier("mkl"))
    grid = {"classifier__options": [{"kernel": "gaussian"}, {"kernel": "polynomial"}]}
    assert GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, Y).best_score_ > 0.95


def test_its_model_maps_scenes_under_the_labels_names():
    names = np.array(["water", "corn", "soil"])[np.searchsorted([1, 3, 7], Y)]
    model = elnas.load(elnas.Classifier("mkl").fit(X, names).model_.export("m.onnx"))
    assert [model.classes[key] for key in model.predict(CUBE).ravel()] == list(names)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"model": "svm"}, 'model="svm"'),
        ({"model": "mkl", "effort": 2}, "`effort` has no effect"),
        ({"options": {"widht": 3}}, "Did you mean `width`"),
        ({"options": {"radius": 2}}, "no neighbours"),
        ({"options": {"seed": 2}}, "random_state"),
        ({"options": {"background": 1}}, "no effect"),
        ({"options": 3}, "must be a dict"),
    ],
)
def test_bad_parameters_are_errors_of_both_libraries(parameters, message):
    with pytest.raises(elnas.ElnasError, match=message) as raised:
        elnas.Classifier(**parameters).fit(X, Y)
    assert isinstance(raised.value, ValueError)
