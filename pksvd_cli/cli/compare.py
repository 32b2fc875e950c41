"""`pksvd compare`"""

from dataclasses import dataclass

import click

from pksvd_cli.cli import options
from pksvd_cli.cli.console import Console


@dataclass(frozen=True)
class Arguments(options.Reading):
    reference: str
    image: str
    match_intensity: bool
    as_json: bool


@click.command(epilog=options.examples("compare clean.png noisy_denoised.png", "compare a.tif b.tif --data-range 4095"))
@click.argument("reference", type=options.PATH)
@click.argument("image", type=options.PATH)
@options.match_intensity
@options.reading
@options.as_json
@options.gathered_in(Arguments)
def compare(given: Arguments) -> int:
    """Measure an image's PSNR and SSIM against a reference."""
    from pksvd_cli.batch.inputs.sources import named_source
    from pksvd_cli.batch.scoring.reference import Reference
    from pksvd_cli.reports.text import amount, decimals

    console = Console(as_json=given.as_json)
    reader = given.reader()
    clean = reader.read_named(named_source(given.reference))
    image = reader.read_named(named_source(given.image))
    reference = Reference(clean, image, given.reference, reader.data_range, matched=given.match_intensity)
    score = reference.score(image)
    rmse = score.mse**0.5

    line = (
        f"PSNR {decimals(score.psnr)} dB (peak {amount(reference.peak)}), "
        f"SSIM {decimals(score.ssim, 4)}, RMSE {amount(rmse)}"
    )
    facts = {
        "reference": given.reference,
        "image": given.image,
        **score._asdict(),
        "rmse": rmse,
        "psnr_peak": reference.peak,
    }
    console.notes_on(given.image, reference.notes)
    console.result([line], facts)
    return 0
