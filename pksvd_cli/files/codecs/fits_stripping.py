"""What `--strip-metadata` keeps of a FITS file: whatever it takes to read the data and to place it on the sky."""

import re

from astropy.io import fits

from pksvd_cli.files.codecs.fits_units import Copy, card_text

_NEEDED_KEYWORDS = re.compile(
    r"""
    # Structure, values and the kind of array
      SIMPLE | XTENSION | BITPIX | NAXIS\d* | EXTEND | INHERIT | [PG]COUNT | EXT(NAME|VER|TYPE)
    | B(SCALE|ZERO|LANK|UNIT) | NPIX\d | PIXVALUE
    | HDUCLAS\w | (SCI|ERR|QUAL)DATA | DES_EXT | PRODTYPE | BTYPE | MP_\w+
    | BAYERPAT | [XY]BAYROFF | BAYOFF[XY] | ROWORDER
    # Tables and compressed tiles
    | TFIELDS | THEAP | T(TYPE|FORM|UNIT|SCAL|ZERO|NULL|DIM|BCOL)\d+
    | Z(IMAGE|SIMPLE|TENSION|EXTEND|BITPIX|[PG]COUNT|CMPTYPE|MASKCMP|QUANTIZ|DITHER0|BLANK|SCALE|ZERO)
    | Z(NAXIS|TILE|NAME|VAL)\d*
    # World coordinates
    | (C(TYPE|UNIT|RPIX|RVAL|DELT|ROTA)\d+ | (CD|P[CVS])\d+_\d+ | WCSAXES | L(ON|AT)POLE | RADESYS | EQUINOX)[A-Z]?
    | (CD|PC)\d{6} | RADECSYS | (SPECSYS|RESTFRQ|RESTWAV)[A-Z]? | RESTFREQ
    # Distortion: SIP, lookup tables and polynomials, plate solutions, IRAF
    | [AB]P?_(ORDER|\d+_\d+) | (C[PQ]DIS|C[PQ]ERR|D2IMDIS|D2IMERR)\d[A-Z]? | (D[PQ]|D2IM)\d[A-Z]?(\..*)? | AXISCORR
    | CNPIX\d | PLT(RA[HMS]|DEC(SN|[DMS])|SCALE) | [XY]PIXELSZ | PPO\d | AMD[XY]\d+
    | WAT\d_\d+ | LTV\d | LTM\d_\d | (DATA|TRIM|BIAS|CCD|DET|AMP)SEC\w?
    """,
    re.VERBOSE,
)
# Columns of characters or of bytes, in which pipelines keep whole headers.
_TEXT_COLUMN = re.compile(r"\d*[PQ]?[AB].*")


def stripped_header(header: fits.Header) -> fits.Header:
    """A header of its own, since one that is made from a list shares those cards."""
    return fits.Header([card for card in header.cards if _NEEDED_KEYWORDS.fullmatch(card.keyword)]).copy()


def stripped_copies(copies: tuple[Copy, ...]) -> tuple[Copy, ...]:
    return tuple(copy.with_header(stripped_header(copy.stored_header())) for copy in copies if not holds_text(copy))


def holds_text(copy: Copy) -> bool:
    """Whether the unit's data may be more than numbers."""
    unit = copy.unit
    if unit.shape or not unit.has_data:
        return False
    if card_text(unit.header, "XTENSION") not in ("BINTABLE", "TABLE"):
        return True
    return any(_TEXT_COLUMN.fullmatch(card_text(unit.header, key)) for key in unit.header if key.startswith("TFORM"))
