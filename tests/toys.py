"""A small synthetic scene and a hand-built model for it. Neither needs torch."""

import numpy as np

from elnas.export.builder import ModelBuilder
from elnas.export.front_layers import add_front
from elnas.export.onnx_graph import write_onnx
from elnas.features.front import fit_front_end
from elnas.features.novelty import fit_novelty
from elnas.runtime.model.card import ModelCard
from elnas.runtime.model.checksum import seal
from elnas.runtime.model.layers import Depthwise
from elnas.scene.sampling.samples import Samples, Windows
from elnas.scene.schema import Bands, ClassInfo

IDS = (1, 3, 7)


def toy_scene(rows=24, cols=30, bands=12, seed=0):
    """A uint16 cube of three noisy vertical stripes, and its labels."""
    spectra = np.random.default_rng(0).uniform(1000, 4000, (len(IDS), bands))
    index = np.broadcast_to(np.arange(cols) * len(IDS) // cols, (rows, cols))
    noise = np.random.default_rng(seed).normal(0, 150, (rows, cols, bands))
    return (spectra[index] + noise).astype(np.uint16), np.array(IDS, np.uint8)[index]


def toy_samples(radius=2, bands=12, per_class=12, wavelengths=None, scale=1.0):
    cube, labels = toy_scene(bands=bands)
    padded = np.pad(cube * np.float32(scale), ((radius,) * 2, (radius,) * 2, (0, 0)), "reflect")
    rng, size = np.random.default_rng(0), 2 * radius + 1

    def draw():
        places = np.concatenate(
            [rng.permutation(np.argwhere(labels == i))[:per_class] for i in IDS]
        )
        values = np.stack([padded[r : r + size, c : c + size] for r, c in places])
        targets = np.repeat(np.arange(len(IDS)), per_class)
        return Windows(
            values, np.ones(values.shape[:3], bool), targets, np.insert(places, 0, 0, axis=1)
        )

    train = draw()
    pixels = train.values.reshape(-1, bands)
    low, high = np.percentile(pixels, [1, 99])
    described = Bands(
        count=bands,
        used=tuple(range(bands)),
        wavelengths=wavelengths,
        means=pixels.mean(0).tolist(),
        deviations=pixels.std(0).tolist(),
        low=low,
        high=high,
    )
    classes = tuple(ClassInfo(id=i, name=f"class {i}", color=(30 * i, 90, 200)) for i in IDS)
    return Samples(train, draw(), described, classes)


def toy_model(path, radius=2, mode="dense", bands=12, wavelengths=None, bands_used=None, **card):
    """Write an ONNX model for `toy_scene` in which every pixel of the window counts differently."""
    samples = toy_samples(radius, bands, wavelengths=wavelengths)
    front, train, size = fit_front_end(samples.train, "pca", 2), samples.train, 2 * radius + 1
    means = np.stack([front(train.centres[train.targets == k]).mean(0) for k in range(len(IDS))])
    taps = np.random.default_rng(1).uniform(0.5, 1.5, (size, size)) / size**2
    builder = ModelBuilder()
    planes, to_features, novelty, _ = add_front(builder, front, fit_novelty(samples))
    bias = -(means**2).sum(1) / 2
    with builder.scope("body"):
        if radius:
            matches = builder.mix({planes: means @ to_features})
            kernel = np.tile(taps, (len(IDS), 1, 1))
            logits = builder.add(Depthwise, matches, kernel=kernel, bias=bias)
        else:
            logits = builder.mix({planes: taps * means @ to_features}, bias)
    fields = {
        "family": "nas",
        "mode": mode,
        "radius": radius,
        "bands": bands_used or samples.bands,
        "classes": samples.classes,
        "parameters": means.size * size**2,
        "multiply_adds": 2 * bands + means.size * size**2,
        "bytes_per_pixel": 12 * bands + 200,
    }
    card = ModelCard(**fields | card)
    graph = write_onnx(builder.finish(logits, 1.0, novelty), card)
    path.write_bytes(seal(graph.SerializeToString()))
    return path
