"""Small DNGs of each kind, and a file in each of the makers' containers."""

import numpy as np
import raw_samples as samples

_SCENE = samples.light(32)
_MOSAIC = samples.exposed(samples.filtered(_SCENE, samples.BAYER), 500)
_CODED = (255 * _SCENE ** (1 / 3)).astype(np.uint8)

SEEDS = [
    samples.dng_bytes(_MOSAIC, margin=4, orientation=6),
    samples.dng_bytes(samples.exposed(samples.filtered(_SCENE, samples.X_TRANS)), samples.X_TRANS),
    samples.dng_bytes(samples.exposed(samples.filtered(_SCENE, samples.QUAD_BAYER)), samples.QUAD_BAYER),
    samples.dng_bytes(_MOSAIC.astype(np.float32), compression="zlib", tile=(16, 16)),
    samples.dng_bytes(_MOSAIC // 64, more_tags=[(50712, 3, 256, 64 * np.arange(256, dtype=np.uint16))]),
    samples.lossy_dng_bytes(_CODED, [samples.polynomial(plane, [0, 0, 0, 1]) for plane in range(3)]),
    samples.lossy_dng_bytes(_CODED, [samples.table(0, np.arange(256) ** 2)], black=20, white=65535, jpeg_xl=True),
    samples.makers_bytes(_MOSAIC, "NIKON CORPORATION", "NIKON D750"),
    samples.makers_bytes(_MOSAIC, "NIKON CORPORATION", "NIKON X9999"),
    samples.rw2_bytes(28, 32),
    samples.iiq_bytes(_MOSAIC),
    samples.crw_bytes(),
    samples.cr3_header(),
    samples.raf_bytes(_MOSAIC),
]
