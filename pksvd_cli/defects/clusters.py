"""Finding defects that cover a few pixels: clusters of hot or dead ones, and the specks that demosaicing makes of one.

Planes are stabilised, so that the noise has σ = 1.
"""

from collections.abc import Callable

import numpy as np

from pksvd_cli.defects.neighbourhoods import Neighbourhoods, detrended, square_offsets
from pksvd_cli.threads import spans
from pksvd_cli.volume.smoothing import blurred, box_taps

# A neighbourhood is a flattened square of 7×7 pixels. A defect leaves its outer ring free.
_RADIUS = 3
_SIDE = 2 * _RADIUS + 1
_OFFSETS = square_offsets(_RADIUS)
_CENTRE = len(_OFFSETS) // 2
_RING = np.abs(_OFFSETS).max(axis=1) == _RADIUS
_ARE_ADJACENT = np.abs(_OFFSETS[:, None] - _OFFSETS).sum(axis=2) == 1
_SUSPECTS_AT_ONCE = 2**14

# A pixel is examined if it lies this many σ from the mean of its neighbourhood.
_SUSPECT_SIGMAS = 4
# A defect stands out by this many σ, plus this many times the interquartile range that texture adds to the ring.
_SIGNIFICANT_SIGMAS = 6
_ROUGHNESS_FACTOR = 5
_NOISE_RANGE = 1.35
# The rest of the neighbourhood stays below this share of a defect's height.
_REST_SHARE = 0.5
# No pixel beside a cluster strays further than this many σ plus this share of its height. Those of a glint do.
_STRAY_SIGMAS = 3
_STRAY_SHARE = 0.08
# The mean of the pixels beside a cluster stays below this share of its height.
_FLANK_SHARE = 0.04
# For each size of cluster, that share for a star of 1.6 pixels at half height. A cluster lies this many σ below it.
_STAR_FLANK_SHARES = dict.fromkeys(range(2, 5), 0.115) | dict.fromkeys(range(5, 10), 0.06)
_FLANK_SIGMAS = 1
# Chroma subsampling gives the other colours up to this share of a speck's height.
_OTHER_COLOURS_SHARE = 0.6
# A speck reaches as far as it has this share of its height.
_SPECK_EDGE = 0.1


def sharp_clusters(plane: np.ndarray) -> np.ndarray:
    """The mask of the groups of 2 to 9 pixels that stand out, up or down, with steeper sides than any blur allows."""
    return _search(plane[None], _cluster_members)


def coloured_specks(planes: np.ndarray) -> np.ndarray:
    """The mask (height, width) of the small peaks and pits that only one colour of a photo (3, height, width) has.

    Demosaicing spreads one defective site as widely as a lens spreads a point, but a point lights the other sites too.
    """
    found = np.zeros(planes.shape[1:], bool)
    for colour in range(len(planes)):
        found |= _search(np.roll(planes, -colour, axis=0), _speck_members)
    return found


def _search(planes: np.ndarray, members_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The mask of what `members_of` marks in the neighbourhoods (C, N, 49) of the first plane's suspects.

    It gets them detrended, and negated where the suspect is a pit.
    """
    height, width = planes.shape[1:]
    neighbourhoods = [Neighbourhoods(plane, _OFFSETS) for plane in planes]
    rows, columns = np.nonzero(np.abs(planes[0] - blurred(planes[0], box_taps(_SIDE))) > _SUSPECT_SIGMAS)
    found = np.zeros((height + 2 * _RADIUS, width + 2 * _RADIUS), bool)
    for part in spans(len(rows), _SUSPECTS_AT_ONCE):
        squares = np.array([detrended(each.at(rows[part], columns[part])) for each in neighbourhoods])
        squares *= np.sign(squares[0, :, _CENTRE, None])
        suspects, places = np.nonzero(members_of(squares))
        down, across = (_OFFSETS[places] + _RADIUS).T
        found[rows[part][suspects] + down, columns[part][suspects] + across] = True
    return found[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS]


def _least_height(squares: np.ndarray) -> np.ndarray:
    """(N,): what it takes to stand out from the noise and from the texture of the outer ring."""
    lower, upper = np.quantile(squares[:, _RING], [0.25, 0.75], axis=1)
    return np.asarray(_SIGNIFICANT_SIGMAS + _ROUGHNESS_FACTOR * (upper - lower - _NOISE_RANGE).clip(0))


def _cluster_members(planes: np.ndarray) -> np.ndarray:
    """(N, 49): the highest few pixels of each neighbourhood, if they hold the centre and have no flanks."""
    (squares,) = planes
    ranked = np.sort(squares)[:, ::-1]
    least_height = np.maximum(_least_height(squares), squares[:, _RING].max(axis=1) / _REST_SHARE)
    found = np.zeros(squares.shape, bool)
    for count, star_share in _STAR_FLANK_SHARES.items():
        heights = ranked[:, count - 1]
        holds_centre = squares[:, _CENTRE] >= heights
        chosen = np.flatnonzero(holds_centre & (heights > least_height) & (ranked[:, count] < _REST_SHARE * heights))
        heights = heights[chosen]
        members = squares[chosen] >= heights[:, None]
        beside = (members @ _ARE_ADJACENT) & ~members
        flanks = np.mean(squares[chosen], axis=1, where=beside)
        is_sharp = flanks < np.minimum(_FLANK_SHARE * heights, star_share * heights - _FLANK_SIGMAS)
        strays = np.max(np.abs(squares[chosen]), axis=1, where=beside, initial=0)
        is_even_beside = strays < _STRAY_SIGMAS + _STRAY_SHARE * heights
        found[chosen] |= members & (is_sharp & is_even_beside)[:, None]
    return found


def _speck_members(planes: np.ndarray) -> np.ndarray:
    """(N, 49): the pixels of each peak that the first of the colours has alone, and that dies out within the ring."""
    own = planes[0]
    others = planes[1:]
    # The picture's own detail is much the same in every colour, and cancels.
    excess = own - others.mean(axis=0)
    heights = excess[:, _CENTRE]
    is_peak = (heights == excess.max(axis=1)) & (np.minimum(heights, own[:, _CENTRE]) > _least_height(excess))
    is_alone = others[:, :, _CENTRE].max(axis=0) < _OTHER_COLOURS_SHARE * own[:, _CENTRE]
    is_compact = excess[:, _RING].max(axis=1) < _REST_SHARE * heights
    is_speck = is_peak & is_alone & is_compact
    return np.asarray(is_speck[:, None] & (excess > _SPECK_EDGE * heights[:, None]) & ~_RING)
