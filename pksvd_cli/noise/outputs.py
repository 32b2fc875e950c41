"""The layout of the noise estimator's outputs: a vector for each cell, and a summary of the whole image."""

from pksvd_cli.noise.frequencies import FREQUENCY

# The DCT coefficients of a cell over which a noise level is defined.
MIDDLE_BAND = (FREQUENCY > 1.2) & (FREQUENCY < 4.5)

# For each cell. A level is the mean log variance of the noise in the MIDDLE_BAND, less the features' `base`.
LEVELS = slice(0, 3)  # There is one for each opponent channel.
LOG_ERROR = 3  # The log of the first level's expected error.
LOG_TAIL = 4  # log(1 + ⅜ skew²), by which skewed noise counts as stronger than its variance.
GRAPHICS = 5  # The logit that the cell is text, labels, dither or padding, and no measurement.
ON_CELLS = 32  # The length of the vector. The rest are hidden features, which are pooled into the summary.

# In the summary: the logits of properties that the noise may have.
WHITE = 0  # Neighbouring pixels are independent.
CONSTANT = 1  # The noise does not depend on brightness, and is not skewed.
EVEN = 2  # The noise does not depend on position.
CORRELATED_CHANNELS = 3  # The noise is correlated between the colours, as in a developed photo, or there is none.
EQUAL_CHANNELS = 4  # The colours have white Gaussian noise of one strength.
DARK_OUTLIERS = 5  # The noise has a tail of single dark pixels, as subtracting a dark frame leaves.
KINDS = slice(WHITE, DARK_OUTLIERS + 1)

# In the summary: the log variance of each DCT coefficient less the level, for brightness and then for colour.
SPECTRA = slice(16, 144)
IN_SUMMARY = 144  # The length of the summary.
