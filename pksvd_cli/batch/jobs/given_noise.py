"""What the user says about the noise, turned into options for each part of a picture."""

from dataclasses import dataclass, replace

import numpy as np

from pksvd_cli.batch.jobs.job import blamed_on_options
from pksvd_cli.denoising.arguments import noise_region
from pksvd_cli.denoising.options import DenoiseOptions
from pksvd_cli.denoising.volumes import Box
from pksvd_cli.errors import UsageError
from pksvd_cli.files.arranging import turned, turned_pattern
from pksvd_cli.files.picture import Part, Picture
from pksvd_cli.noise.model import NoiseModel
from pksvd_cli.volume.cfa import CFAPattern


@dataclass(frozen=True)
class GivenNoise:
    """models: those of a noise file, which has one for all parts or one for each. box: `--noise-from`, as typed."""

    models: tuple[NoiseModel, ...] = ()
    box: Box | None = None

    def options_for(self, picture: Picture, options: DenoiseOptions) -> list[DenoiseOptions]:
        """For each upright part. A model and a CFA pattern belong to the sensor, so they are turned with the pixels."""
        parts = list(picture.parts(upright=True))
        if len(self.models) not in (0, 1, len(parts)):
            raise UsageError(
                f"the noise file is of {len(self.models)} independent channels, but the image has {len(parts)}"
            )
        with blamed_on_options():
            box = self.box and picture.box_in_pixels(*self.box, name="region")
        return [self._for_part(number, part, box, options) for number, part in enumerate(parts)]

    def _for_part(self, number: int, part: Part, box: Box | None, options: DenoiseOptions) -> DenoiseOptions:
        orientation = part.layout.orientation
        if isinstance(options.cfa, CFAPattern):
            options = replace(options, cfa=turned_pattern(options.cfa, part.layout, orientation))
        if self.models:
            options = replace(options, noise=_turned_model(self.models[number % len(self.models)], orientation))
        if box:
            options = replace(options, noise_region=noise_region(box, part.volume))
        return options


def _turned_model(model: NoiseModel, orientation: int) -> NoiseModel:
    """Its variance map and its bands are never laid over another image, and so stay as they are."""
    if model.spectra is not None and orientation > 4:
        model = replace(model, spectra=model.spectra.swapaxes(1, 2))
    if model.full_spectra is not None:
        # A mirror takes frequency k to −k, so frequency 0 must stand at both ends.
        closed = np.pad(model.full_spectra, [(0, 0), (0, 1), (0, 1)], "wrap")
        model = replace(model, full_spectra=turned(closed, "SYX", orientation)[:, :-1, :-1])
    if pattern := model.fixed_pattern:
        offsets = turned(pattern.offsets, "YXS", orientation)
        gains = None if pattern.gains is None else turned(pattern.gains, "YXS", orientation)
        model = replace(model, fixed_pattern=replace(pattern, offsets=offsets, gains=gains))
    return model
