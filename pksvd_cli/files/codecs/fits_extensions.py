"""Telling the images of a FITS file from the arrays that describe them, by header, name and content."""

import heapq
import re
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np
from astropy.io import fits

from pksvd_cli.errors import InputError
from pksvd_cli.files.codecs.fits_bunit import Powers, powers_of, variance_units
from pksvd_cli.files.codecs.fits_content import Content
from pksvd_cli.files.codecs.fits_units import Unit, card_text, card_value, listed
from pksvd_cli.files.codecs.fits_values import Scaling

DISTORTION_TABLES = ("WCSDVARR", "D2IMARR")

_ADVICE = "to denoise one, save it as a file of its own"
_COMPANION_WORD = re.compile(
    r"""(?<![A-Z])(
        ( [A-Z]*(DQ|FLAG|FLG|MASK|MSK) | BPM | BADPIX(EL)? | QUAL(ITY)? | CON | CTX | CONTEXT | REJ(ECTION)?
        | SEGMENTATION | LABEL | BINID
        | [A-Z]*(ERR|ERROR|VARIANCE) | STAT | (I|INV)?VAR | UNC(ERT(AINTY)?)? | SIG(MA)? | STD(D?EV)?
        | RMS | NOISE | SNR
        | [A-Z]*(WHT|WEIGHT|WGT) | WT | WMAP | CONF(IDENCE)? | COV(AR|ERAGE)?
        | PSF | KERNEL | BKG | BACKGROUND | MODEL
        )(S|MAP|IMG|IMAGE|ARR|ARRAY|CUBE)?(?![A-Z])
        # With a number, these name one of several exposures or amplifiers.
        | (SEGM? | N?EXP | EXPOSURE | (EXP)?TIME | N?SAMP | AREA | WAVE(LENGTH)?)(MAP)?(?![A-Z]|[ _-]?\d)
    )""",
    re.VERBOSE,
)
# A whole name, but for a detector before a dot and a number. E_FLUX and SCI_SE are errors.
_IMAGE_NAME = re.compile(r"(.*\.)?(SCI|SCIENCE|IMAGE|IMG|DATA|FLUX|INTENSITY|COUNTS)([ _-]?\d+)?")
# Where ESO and OGIP, LSST, DES, NOIRLab and radio packages say what an array holds.
_TYPE_KEYWORDS = ("HDUCLAS2", "EXTTYPE", "DES_EXT", "PRODTYPE", "BTYPE")
_EXPOSURE_UNIT = re.compile(r"S|SECS?|SECONDS?")
_POSITION_KEYWORDS = ("DETSEC", "CRPIX1", "CRPIX2", "CRVAL1", "CRVAL2")
_MOST_NOISE_RATIO = 3
_LEAST_SIDE = 8
# A file may hold thousands of frames.
_MOST_COMPARED = 8


@dataclass(frozen=True, eq=False)
class _Array:
    """A unit with two or more axes, and the evidence on it. `variance_units` go by the units of the whole file."""

    unit: Unit
    primary: fits.Header
    content: Content
    variance_units: set[Powers]

    @property
    def name(self) -> str:
        return self.unit.given_name

    @cached_property
    def words(self) -> set[str]:
        return set(re.findall(r"[A-Z]+|\d+", self.name))

    @cached_property
    def declared_types(self) -> list[str]:
        return [card_text(self.unit.header, key) for key in _TYPE_KEYWORDS]

    @property
    def is_declared_image(self) -> bool:
        return card_text(self.unit.header, "HDUCLAS2") == "DATA"

    @cached_property
    def is_declared_companion(self) -> bool:
        header = self.unit.header
        points_to_image = card_text(header, "SCIDATA") not in ("", self.name)
        names_mask_planes = self.content.is_whole and any(key.startswith("MP_") for key in header)
        # A primary header speaks for the extensions only if it has no array of its own.
        product = "" if card_value(self.primary, "NAXIS") else card_text(self.primary, "PRODTYPE")
        has_type = any(map(_COMPANION_WORD.search, [*self.declared_types, product]))
        return points_to_image or names_mask_planes or has_type or self._has_companion_unit

    @property
    def _has_companion_unit(self) -> bool:
        """An image may itself be in cm-2 or in seconds."""
        unit = card_text(self.unit.header, "BUNIT")
        is_exposure = bool(_EXPOSURE_UNIT.fullmatch(unit)) and not self.is_main
        return is_exposure or powers_of(unit) in self.variance_units

    @property
    def is_named_companion(self) -> bool:
        """PLIO is a compression for masks."""
        is_plio = self.unit.compression is not None and self.unit.compression.method == "PLIO_1"
        return is_plio or bool(_COMPANION_WORD.search(self.name))

    @property
    def is_named_image(self) -> bool:
        return any(map(_IMAGE_NAME.fullmatch, [self.name, *self.declared_types])) and not self.is_named_companion

    @property
    def is_main(self) -> bool:
        return self.is_named_image or self.unit.number == 0


def choose_images(units: list[Unit], stream: BinaryIO) -> tuple[list[Unit], list[str]]:
    """The units to denoise, in the file's order, and notes on the arrays that are copied."""
    planar = [unit for unit in units if len(unit.shape) >= 2 and min(unit.shape[-2:]) > 1]
    planar = [unit for unit in planar if unit.name not in DISTORTION_TABLES]
    if not planar:
        raise InputError("it holds no image, but only tables or spectra")
    if len(planar) == 1:
        return planar, []
    squares = variance_units({card_text(unit.header, "BUNIT") for unit in [units[0], *planar]})
    arrays = [_examined(unit, units[0].header, stream, squares) for unit in planar]
    undeclared = [array for array in arrays if array.is_declared_image or not array.is_declared_companion]
    images = _images_among([array for array in undeclared if array.is_declared_image or not array.is_named_companion])
    notes = []
    if not images:
        images = _images_among([array for array in undeclared if array.content.is_noisy])
        notes.append(f"denoised whatever the name says, as the file has no other image: {_names(images)}")
    if not images:
        raise InputError(f"it holds no image, but only flags, labels, errors or weights ({_names(arrays)}): {_ADVICE}")
    copied = [array for array in arrays if array not in images]
    known = [array for array in copied if array.is_declared_companion or array.is_named_companion]
    if known:
        notes.append(f"not denoised, but copied: {_names(known)} ({_ADVICE})")
    if unsure := [array for array in copied if array not in known]:
        notes.append(f"copied, in case they are flags, labels, errors or weights: {_names(unsure)} ({_ADVICE})")
    return [array.unit for array in arrays if array in images], notes


def doubts_about_only_image(unit: Unit, primary: fits.Header, stream: BinaryIO) -> list[str]:
    """A file's only array was given on purpose and is always denoised, but it may have come with a whole folder."""
    array = _examined(unit, primary, stream, set())
    if array.is_declared_image or not (array.is_declared_companion or array.content.is_flags):
        return []
    return ["it seems to hold flags, errors or weights, but is taken as an image since the file has no other"]


def _examined(unit: Unit, primary: fits.Header, stream: BinaryIO, squares: set[Powers]) -> _Array:
    scaling = Scaling.of(unit.header)
    values = scaling.values(unit.sample(stream))
    with np.errstate(invalid="ignore"):
        bands = values.astype(np.float64)
    # Differences of the largest floats, which mark bad pixels, would overflow.
    bands[~(np.abs(bands) < 1e100) | (values == scaling.no_data)] = np.nan
    return _Array(unit, primary, Content(bands), squares)


def _images_among(arrays: list[_Array]) -> list[_Array]:
    """The likeliest are taken first, so that the others can be compared with them."""
    images: list[_Array] = []
    for array in sorted(arrays, key=_likelihood, reverse=True):
        if _is_image(array, images):
            images.append(array)
    return images


def _likelihood(array: _Array) -> tuple[bool, ...]:
    content = array.content
    return array.is_declared_image, content.is_noisy, array.is_named_image, array.is_main, content.is_signed


def _is_image(array: _Array, images: list[_Array]) -> bool:
    content = array.content
    if array.is_declared_image:
        return True
    if content.is_flags:
        return False
    if content.is_piecewise_constant:
        return array.is_main and not images
    same_size = [image for image in images if image.unit.shape[-2:] == array.unit.shape[-2:]]
    if _seems_to_describe(array, same_size):
        return False
    if array.is_named_image or not images:
        return True
    if not content.is_noisy or min(array.unit.shape[-2:]) < _LEAST_SIDE:
        return False
    if any(_are_numbered_alike(array, image) for image in same_size):
        return True
    overlapping = [image for image in same_size if not _lie_apart(array, image)]
    if not overlapping:
        return True
    return content.is_signed or any(_have_like_noise(content, image.content) for image in overlapping)


def _seems_to_describe(array: _Array, images: list[_Array]) -> bool:
    """Whether it repeats the noise of one of these images, or is named after one, as E_FLUX is after FLUX."""
    nearest = heapq.nsmallest(_MOST_COMPARED, images, key=lambda image: abs(image.unit.number - array.unit.number))
    for image in nearest:
        is_named_after = image.name and image.words < array.words and any(map(str.isalpha, array.words - image.words))
        if is_named_after or array.content.is_derived_from(image.content):
            return True
    return False


def _are_numbered_alike(first: _Array, second: _Array) -> bool:
    """As CCD1 and CCD2 are."""
    return first.name != second.name and re.sub(r"\d+", "#", first.name) == re.sub(r"\d+", "#", second.name)


def _lie_apart(first: _Array, second: _Array) -> bool:
    """Whether both headers give a place on the detector or the sky, and not the same one."""
    for key in _POSITION_KEYWORDS:
        places = {card_value(array.unit.header, key) for array in (first, second)}
        if None not in places and len(places) > 1:
            return True
    return False


def _have_like_noise(content: Content, image: Content) -> bool:
    if content.levels < 3 or (content.is_whole and not image.is_whole):
        return False
    if content.is_photon_counts:
        return True
    return image.noise_level / _MOST_NOISE_RATIO <= content.noise_level <= image.noise_level * _MOST_NOISE_RATIO


def _names(arrays: list[_Array]) -> str:
    return listed([array.unit.name for array in arrays])
