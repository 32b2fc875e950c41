"""Smooth averages over a plane."""

import numpy as np

from pksvd_cli.kernels.products import along_both_axes


def hat_weights(positions: np.ndarray, knots: int) -> np.ndarray:
    """(len(positions), knots): linear interpolation between knots at 0, 1, 2, …"""
    return (1 - np.abs(positions.clip(0, knots - 1)[:, None] - np.arange(knots))).clip(0)


def local_means(image: np.ndarray, spacing: int, origin: tuple[int, int]) -> np.ndarray:
    """`image` smoothed over about twice `spacing`, on the grid of a plane in which it starts at `origin`."""
    places = (start % spacing + np.arange(size) for start, size in zip(origin, image.shape, strict=True))
    down, across = (hat_weights(each / spacing, each[-1] // spacing + 2) for each in places)
    gather_down, gather_across = ((hats / hats.sum(axis=0).clip(1e-9)).T for hats in (down, across))
    return along_both_axes(down, along_both_axes(gather_down, image, gather_across), across)
