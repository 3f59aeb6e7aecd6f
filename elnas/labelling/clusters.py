"""K-means clusters of a scene's features, which give a start without any labels."""

import numpy as np
from scipy import ndimage
from sklearn.cluster import KMeans

from elnas.errors import ElnasError
from elnas.labelling.feature_tiles import FeatureTiles, Tile
from elnas.labelling.shapes import Selection

FIT_PIXELS = 8000
PATCHES = 6  # of each cluster
CANDIDATES = 2000


class Clusters:
    """The clusters of one scene, numbered from 1 by descending size."""

    def __init__(self, tiles: FeatureTiles, scene: int, count: int) -> None:
        self._tiles = tiles
        self._scene = scene
        self._overview = tiles.overview(scene)
        features, valid = tiles.features(scene, self._overview)
        if not valid.any():
            raise ElnasError("This scene has no pixel with data, so it has no clusters.")
        pixels = np.random.default_rng(0).choice(np.flatnonzero(valid), FIT_PIXELS)
        sample = features.reshape(len(features), -1)[:, pixels].T
        count = min(count, len(np.unique(sample.round(2), axis=0)))
        fitted = KMeans(count, n_init=3, random_state=0).fit(sample)
        order = np.argsort(-np.bincount(fitted.labels_, minlength=count), kind="stable")
        self._centres = fitted.cluster_centers_[order].astype(np.float32)

    def __len__(self) -> int:
        return len(self._centres)

    def assign(self, tile: Tile) -> np.ndarray:
        """Return each pixel's cluster, and 0 for nodata."""
        products = np.tensordot(tile.features, self._centres, (0, 1))
        return (1 + ((self._centres**2).sum(1) - 2 * products).argmin(-1)) * tile.valid

    def at(self, row: int, col: int) -> int:
        """Return one pixel's cluster, and 0 for nodata."""
        tile, _ = self._tiles.at(self._scene, np.array([row]), np.array([col]))
        return int(self.assign(tile)[0])

    def typical_patches(self, cluster: int) -> list[Selection]:
        """Return a few small patches that lie well inside a cluster, and far from each other."""
        member = self._tiles.map(self._scene, self._overview, self.assign) == cluster
        if not member.any():
            return []
        depth = ndimage.distance_transform_cdt(np.pad(member, 1))[1:-1, 1:-1]
        places = np.argwhere(depth >= np.quantile(depth[member], 0.7, method="lower"))
        places = np.random.default_rng(0).permutation(places)[:CANDIDATES]
        chosen = [int(depth[tuple(places.T)].argmax())]
        gaps = np.full(len(places), np.inf)
        for _ in range(PATCHES - 1):
            gaps = np.minimum(gaps, np.hypot(*(places - places[chosen[-1]]).T))
            chosen.append(int(gaps.argmax()))
        step = self._overview[0].step
        return [self._patch(step * places[index], cluster) for index in dict.fromkeys(chosen)]

    def _patch(self, centre: np.ndarray, cluster: int) -> Selection:
        """Return the cluster's pixels in a square around a pixel, at full resolution."""
        shape = [part.stop for part in self._overview]
        reach = int(np.clip(min(shape) // 64, 1, 3))
        first = np.maximum(centre - reach, 0)
        size = np.minimum(centre + reach + 1, shape) - first
        rows, cols = np.indices(size).reshape(2, -1) + first[:, None]
        tile, _ = self._tiles.at(self._scene, rows, cols)
        top, left = first.tolist()
        return Selection(top, left, self.assign(tile).reshape(size) == cluster)
