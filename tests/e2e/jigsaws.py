"""SegNet's samples in NumPy, from the published description and ddrun's random numbers."""

import numpy as np

from tests.pranc_basis import splitmix

MEAN, DEVIATION = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])
SPLITS = ("train", "val", "test")


class Stream:
    """A sample's own, with a seed of 0. A scoring's epoch is 0, and training's is 1."""

    def __init__(self, purpose, split, place):
        self.key, self.drawn = np.zeros(1, np.uint64), 0
        index = (split == "train") * len(SPLITS) + SPLITS.index(split)
        for counter in (0, *purpose.encode(), index, place):
            self.key = splitmix(self.key, counter)

    def uniform(self, low=0.0, high=1.0):
        self.drawn += 1
        return low + (high - low) * (int(splitmix(self.key, self.drawn - 1)[0]) >> 11) / 2**53

    def normal(self, mean, deviation):
        radius = np.sqrt(-2 * np.log(1 - self.uniform()))
        return mean + deviation * radius * np.cos(2 * np.pi * self.uniform())

    def toss(self):
        return self.uniform() < 0.5


def draw_warp(stream, zooms, size, side):
    """The matrix and offset that take a region of that size to the square, about the centres."""
    zoom, aspect = stream.uniform(*zooms), stream.normal(1, 0.1)
    shift, shear = np.array([(stream.uniform(-1, 1), stream.uniform(-0.1, 0.1)) for _ in "xy"]).T
    angle, mirror = np.radians(stream.normal(0, 15)), -1 if stream.toss() else 1
    scale = zoom * side / min(size) * np.array([aspect**0.5, aspect**-0.5])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    rest = np.diag([mirror, 1]) @ turn @ np.array([[1, shear[0]], [shear[1], 1]])
    return rest * scale, rest @ (shift * abs(scale * size - side) / 2)


def draw_tint(stream):
    brightness = stream.uniform(-0.5, 0.5) if stream.toss() else 0
    channels = [stream.uniform(-0.5, 0.5) for _ in "rgb"] if stream.toss() else [0] * 3
    contrast = stream.uniform(-1, 1) if stream.toss() else 0
    gammas = np.array([1 - h if h > 0 else 1 / (1 + h) for h in (brightness, *channels)])
    low, high = 1 / (1 + np.exp(6.279)), 1 / (1 + np.exp(-6.279))

    def tint(x):
        if contrast >= 0:
            curve = (1 / (1 + np.exp(-6.279 * (2 * x - 1))) - low) / (high - low)
        else:
            curve = 0.5 - np.log(1 / (low + x * (high - low)) - 1) / (2 * 6.279)
        mixed = (1 - abs(contrast)) * x + abs(contrast) * curve
        return mixed.round(12).clip(0) ** (gammas[0] * gammas[1:])

    return tint


def warp(photo, centre, size, matrix, offset, side):
    inverse = np.linalg.inv(matrix)
    factor = int(np.ceil(np.linalg.norm(inverse, axis=0).max()))
    along = (np.arange(side * factor) + 0.5) / factor - side / 2
    points = (np.stack(np.meshgrid(along, along), -1) - offset) @ inverse.T
    x, y = np.moveaxis(points + centre - 0.5, -1, 0)
    samples = sum(
        photo[row.astype(int).clip(0, len(photo) - 1), col.astype(int).clip(0, len(photo[0]) - 1)]
        * ((1 - abs(y - row)) * (1 - abs(x - col)))[..., None]
        for row in (np.floor(y), np.floor(y) + 1)
        for col in (np.floor(x), np.floor(x) + 1)
    )
    samples *= (abs(points) < size / 2).all(-1, keepdims=True)
    return samples.reshape(side, factor, side, factor, 3).mean((1, 3)).round()


def sample(photo, split, place, side, orders):
    """The tiles and the label. With no `orders`, the one square of the vanilla variant."""
    stream, whole = Stream("distortion", split, place), np.array(photo.shape[1::-1])
    size = np.full(2, min(whole) / 3) if orders else whole
    geometry = draw_warp(stream, (1.104, 1.380) if orders else (0.571, 2.286), size, side)
    tint = draw_tint(stream)
    label = int(Stream("permutation", split, place).uniform(0, len(orders)))
    cells = [(tile % 3 - 1, tile // 3 - 1) for tile in orders[label]] if orders else [(0, 0)]
    tiles = np.array([warp(photo, whole / 2 + size * c, size, *geometry, side) for c in cells])
    return (255 * tint(tiles / 255) - MEAN) / DEVIATION, label
