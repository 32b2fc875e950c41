"""Small seeded FITS files."""

import io

import numpy as np
from astropy.io import fits

SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 250.4, "CRVAL2": 36.5, "CRPIX1": 10.0, "CRPIX2": 20.0}
SKY |= {"CDELT1": -0.001, "CDELT2": 0.001, "OBSERVER": "secret", "BUNIT": "adu"}


def fits_bytes(*units):
    stream = io.BytesIO()
    fits.HDUList(list(units)).writeto(stream, checksum=True)
    return stream.getvalue()


def opened(content, **options):
    return fits.open(io.BytesIO(content), lazy_load_hdus=False, **options)


def stored_values(content, number=0):
    return opened(content, do_not_scale_image_data=True)[number].data


def sums_hold(content):
    units = opened(content, disable_image_compression=True, do_not_scale_image_data=True)
    return all(unit.verify_checksum() == unit.verify_datasum() == 1 for unit in units)


def with_cards(unit, **cards):
    unit.header.update(cards)
    return unit


def extension(values, name=None, **cards):
    return with_cards(fits.ImageHDU(np.array(values), name=name), **cards)
