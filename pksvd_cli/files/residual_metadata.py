"""The metadata that makes a residual lie over the result in a viewer."""

from pksvd_cli.files.formats import Format
from pksvd_cli.files.metadata import Metadata
from pksvd_cli.files.series import Series


def residual_metadata(noisy: Series, format: Format) -> Metadata:
    """For the residual of `noisy` in `format`: its axes, voxel size and row order. Differences have no profile."""
    metadata = noisy.metadata
    container = metadata.container.for_residual(format) if metadata.container else None
    if container is not None:
        return Metadata(container=container, cropped=metadata.cropped)
    is_plain_grey = noisy.layout.colour == "grey" and not noisy.layout.extras
    tiff = metadata.tiff if is_plain_grey else None
    return Metadata(dpi=metadata.dpi, spacing=metadata.spacing, tiff=tiff).without_descriptions()
