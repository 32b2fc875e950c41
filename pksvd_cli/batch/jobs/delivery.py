"""Writing the result of one file, and its residual."""

from dataclasses import dataclass, replace
from pathlib import Path

from pksvd_cli.batch.inputs.sources import STREAM, Source
from pksvd_cli.batch.jobs.settings import DenoiseSettings
from pksvd_cli.batch.outputs.writing import writing
from pksvd_cli.denoising.volumes import Denoised
from pksvd_cli.files import images
from pksvd_cli.files.formats import format_for_extension
from pksvd_cli.files.picture import Picture
from pksvd_cli.files.residual import residual
from pksvd_cli.storage.atomic import OutputError, write_bytes
from pksvd_cli.volume.casting import scale_to

# Saving at quality 95 moves pixels by more than this.
_RECOMPRESSION_RMS = 0.5


@dataclass(frozen=True)
class Delivery:
    """The fields are those of a `DenoiseJob`."""

    source: Source
    settings: DenoiseSettings
    output: Path | None
    extension: str
    residual: Path | None
    kept: frozenset[Path]

    def lossless_copy(self, result: Picture, results: list[Denoised]) -> bytes | None:
        """The output's bytes, if it is as lossy as the input and next to nothing was removed."""
        settings = self.settings
        is_lossy = result.series[0].metadata.quality is not None
        if not is_lossy or format_for_extension(self.extension) != result.format or settings.crop:
            return None
        if any(denoised.removed_rms >= _RECOMPRESSION_RMS or denoised.filled for denoised in results):
            return None
        return images.unchanged(result, settings.reader.content(self.source), strip_metadata=settings.strip_metadata)

    def write_all(self, noisy: Picture | None, result: Picture, copy: bytes | None) -> tuple[bytes | None, list[str]]:
        """Write the residual, and the result or its `copy`. Returns the bytes for stdout if any, and notes."""
        notes = []
        if noisy and self.residual:
            removed = residual(_like(noisy, result), result, format_for_extension(self.residual.suffix))
            notes += removed.notes
            self._write(removed, self.residual)
        if self.output:
            return None, notes + self._write(copy or result, self.output)
        content, more = self._encode(copy or result, self.extension)
        return content, notes + more

    def _encode(self, picture: Picture | bytes, extension: str) -> tuple[bytes, list[str]]:
        if isinstance(picture, bytes):
            return picture, []
        return images.encode(picture, extension, strip_metadata=self.settings.strip_metadata)

    def _write(self, picture: Picture | bytes, target: Path) -> list[str]:
        if target in self.kept:
            return [f"{target} exists and was left as it is"]
        settings = self.settings
        path = settings.reader.directory / target
        made_from = settings.reader.directory / self.source.path if self.source.content is None else None
        try:
            with writing(path, [made_from]):
                if isinstance(picture, bytes):
                    write_bytes(path, picture, overwrite=settings.overwrite)
                    return []
                return images.write(picture, path, overwrite=settings.overwrite, strip_metadata=settings.strip_metadata)
        except OutputError:
            # A cluster runs a job again if its worker died between writing the file and saying so.
            is_small = isinstance(picture, bytes) or not picture.is_stored
            if is_small and path.is_file():
                content, notes = self._encode(picture, path.suffix)
                if content == path.read_bytes():
                    return notes
            raise

    def as_written(self, result: Picture, content: bytes | None) -> Picture:
        """The result with what a lossy format has done to it."""
        layout = result.series[0].layout
        is_converted = layout.raw or layout.inverted or layout.premultiplied or layout.maximum or layout.indexed
        if not format_for_extension(self.extension).lossy or is_converted or self.output in self.kept:
            return result
        source = Source(self.output or Path(STREAM), content=content)
        written = replace(self.settings.reader, axes=None).read(source)
        out = result.loaded().copy()
        # The format may hold grey as colour, or lose the orientation tag.
        for own, read in zip(out.parts(upright=True), written.parts(upright=True), strict=True):
            own.values[...] = read.values[..., : own.volume.channels]
        return out


def _like(noisy: Picture, result: Picture) -> Picture:
    """On the result's scale."""
    dtype = result.series[0].layout.dtype
    return noisy if scale_to(dtype, noisy.series[0].layout.dtype) == 1 else noisy.as_type(dtype)
