"""The tiles, and the teachers that see shape."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import cdist

from elnas.evaluate.splits import TEST, TRAIN, VAL
from elnas.network.blocks import DepthwiseConv, initialise
from elnas.pipeline.data import Sources
from elnas.pipeline.fitting.label_loading import load_dataset
from elnas.scene.sampling import tile_reading
from elnas.scene.sampling.spatial_folds import spatial_folds
from elnas.scene.sampling.tiles import Tiles
from elnas.training.batches import turns
from elnas.training.collages import wide_masks
from elnas.training.crops import Cropper
from elnas.training.device import Random
from elnas.training.judging import ShapeTrial
from elnas.training.shape_models import Pyramid, texture_features
from tests.shapes import discs_and_bars, samples_of

CPU = torch.device("cpu")
SHAPES = st.lists(st.tuples(st.integers(1, 12), st.integers(1, 12)), min_size=1, max_size=3)


def numbered_tiles(shapes):
    """Tiles in which each pixel's spectrum is its own index, and the images of those indices."""
    sizes = [height * width for height, width in shapes]
    index = np.arange(sum(sizes))
    boxes = np.array([(scene, 5, 7, *shape) for scene, shape in enumerate(shapes)])
    parts = np.split(index, np.cumsum(sizes)[:-1])
    images = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
    return Tiles(index[:, None], index >= 0, index % 2, boxes), images


@given(shapes=SHAPES, radius=st.integers(0, 15))
def test_a_square_of_a_tile_is_the_reflected_window(shapes, radius):
    tiles, images = numbered_tiles(shapes)
    pixels = np.arange(len(tiles))
    side = 2 * radius + 1
    expected = [
        np.pad(image, radius, "reflect")[row : row + side, col : col + side]
        for image in images
        for row, col in np.ndindex(image.shape)
    ]
    assert np.array_equal(tiles.squares(pixels, radius), expected)
    assert np.array_equal(tiles.find(tiles.places(pixels)), pixels)
    assert tiles.find(np.array([[0, 4, 7], [9, 5, 7]])).tolist() == [-1, -1]
    turned = Cropper(tiles, side, CPU).around(torch.from_numpy(pixels), Random(CPU, 0)).numpy()
    for square, window in zip(turned, expected, strict=True):
        assert (turns(window) == square).all((1, 2)).any()


def test_the_tiles_hold_the_whole_scene_and_all_its_labels():
    cube, truth = discs_and_bars(0)
    labels = np.where(np.arange(len(truth))[:, None] < 70, truth, 0)
    samples = samples_of(cube, labels)
    tiles = samples.tiles()
    assert (samples.train.radius, samples.reach) == (4, 15)
    assert len(samples.train) < np.count_nonzero(labels)
    assert np.array_equal(tiles.spectra.reshape(cube.shape), cube)
    assert np.array_equal(tiles.labels.reshape(labels.shape) + 1, labels)


@pytest.mark.parametrize("role", [VAL, TEST])
@pytest.mark.parametrize(("first_held_row", "radius"), [(70, 5), (100, 15)])
def test_held_out_pixels_and_their_windows_stay_unread(role, first_held_row, radius):
    cube, truth = discs_and_bars(0)
    split = np.zeros_like(truth)
    split[:60] = TRAIN
    split[first_held_row : first_held_row + 10] = role
    split[140:] = TEST
    samples = samples_of(cube, truth, split)
    poisoned = cube.copy()
    poisoned[first_held_row - radius : first_held_row + 10 + radius] *= 1.01
    assert samples.max_radius == radius
    tiles = samples.tiles()
    assert np.array_equal(samples_of(poisoned, truth, split).tiles().spectra, tiles.spectra)
    assert tiles.valid.reshape(truth.shape)[: first_held_row - radius].all()
    assert (tiles.labels.reshape(truth.shape)[60:] == -1).all()


def test_unlabelled_ground_stays_unread_if_another_scene_of_the_list_is_tested(tmp_path):
    cube, truth = discs_and_bars(0)
    rows = np.arange(len(truth))[:, None]
    np.save("a.npy", cube)
    np.save("b.npy", cube[100:])  # a crop, with nothing to say so
    np.save("a_labels.npy", truth * (rows < 40))
    np.save("b_labels.npy", truth[100:])
    rows = ["scene,labels,role", "a.npy,a_labels.npy,train", "b.npy,b_labels.npy,test"]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    tiles = load_dataset(Sources(scene="list.csv")).samples().tiles()
    assert np.flatnonzero(tiles.valid.reshape(truth.shape).any(1)).max() == 39 + 15


def test_a_large_scene_gives_tiles_within_the_budget_that_hold_every_class(monkeypatch):
    monkeypatch.setattr(tile_reading, "SIDE", 16)
    monkeypatch.setattr(tile_reading, "TILE_BYTES", 12 * 16**2 * 4 * tile_reading.MIN_VALUES)
    cube, truth = discs_and_bars(0)
    labels = np.zeros_like(truth)
    labels[:48, :48] = truth[:48, :48]
    labels[140:, 140:] = 4
    tiles = samples_of(cube, labels).tiles()
    places = tuple(tiles.places(np.arange(len(tiles)))[:, 1:].T)
    assert 8 * 16**2 <= len(tiles) <= 12 * 16**2
    assert np.array_equal(tiles.spectra, cube[places])
    assert np.array_equal(tiles.labels + 1, labels[places])
    assert set(labels[places]) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("reach", [3, 15])
def test_a_shape_teacher_is_judged_beyond_the_reach_of_its_training_pixels(reach):
    tiles = samples_of(*discs_and_bars(0)).tiles()
    rng = np.random.default_rng(0)
    judged = rng.choice(len(tiles), 200, replace=False)
    folds = spatial_folds(tiles, judged, reach, rng)
    assert len(folds.trains) == 3
    for fold, trains in enumerate(folds.trains):
        own = tiles.places(judged[folds.judged_in == fold])
        assert cdist(own, tiles.places(folds.pixels[trains]), "chebyshev").min() > reach


@pytest.mark.parametrize("levels", [1, 2, 4])
def test_the_strided_pyramid_gives_the_centre_of_the_dilated_one(levels):
    network = Pyramid(3, 4, levels).eval()
    initialise(network, torch.Generator().manual_seed(0))
    side = 2 ** (levels + 1) - 1
    x = torch.randn(2, side + 2, side + 3, 3, generator=torch.Generator().manual_seed(1))
    patch = x[:, 1 : side + 1, 2 : side + 2]
    assert torch.allclose(network(patch)[:, 0, 0], network(x)[:, 1, 2], atol=1e-5)


def test_texture_features_are_scipys_means_and_ignore_orientation():
    x = torch.randn(1, 31, 31, 2, generator=torch.Generator().manual_seed(0))
    features = texture_features(x, 15)
    smooth = ndimage.gaussian_filter(x[0].numpy(), (1, 1, 0), radius=3)
    assert features.shape == (1, 1, 1, 2 + 4 * 5 * 2)
    assert np.allclose(features[0, 0, 0, 2:4], smooth[15, 15], atol=1e-5)
    assert torch.allclose(texture_features(x.rot90(1, (1, 2)).flip(1), 15), features, atol=1e-4)


@pytest.mark.parametrize(("dilation", "kernels"), [(2, 3), (4, 1), (8, 3)])
def test_the_dilated_gradients_match_finite_differences(dilation, kernels):
    generator = torch.Generator().manual_seed(0)
    layer = DepthwiseConv(kernels, 3, dilation).double()
    x = torch.randn(2, 9, 11, 3, generator=generator, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(kernels, 3, 3, generator=generator, dtype=torch.float64)

    def convolve(x, weight):
        return torch.func.functional_call(layer, {"weight": weight}, (x,))

    assert torch.autograd.gradcheck(convolve, (x, weight.requires_grad_()), fast_mode=True)


def test_every_wide_mask_keeps_its_centre_and_has_an_edge():
    masks = wide_masks(300, 31, np.random.default_rng(0))
    assert masks[:, 15, 15].all()
    assert not masks.all((1, 2)).any()


@pytest.mark.parametrize(
    ("loss", "with_few_bands", "with_many"),
    [(0.3, True, True), (0.45, True, False), (0.55, True, False), (0.7, False, False)],
)
def test_shape_must_win_where_it_sees_only_part_of_the_spectrum(loss, with_few_bands, with_many):
    facts = {"reach": 15, "weight": 0.5, "window_loss": 0.5, "inverse_temperature": 1}
    verdicts = [
        ShapeTrial(loss=loss, standard_error=0.05, few_bands=few, **facts).pays
        for few in (True, False)
    ]
    assert verdicts == [with_few_bands, with_many]
