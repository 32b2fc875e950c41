"""Fuzz one of our own parsers with atheris: read a mutated file, and write it again.

    pip install atheris
    python tests/fuzzing/fuzz.py png build/fuzz -max_total_time=600

The first argument names a module `seeds_NAME.py` beside this one, whose `SEEDS` are small sound files. A file may be
refused with a `PksvdError`. Any other error, a crash, a hang or too much memory is a finding, which libFuzzer saves in
the folder.
"""

import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import atheris

MAX_PIXELS = 2**20
LIMITS = ["-rss_limit_mb=1500", "-malloc_limit_mb=1000", "-timeout=20"]


def main():
    name, folder, *libfuzzer_options = sys.argv[1:]
    sys.path.append(str(Path(__file__).parents[1] / "files"))
    with atheris.instrument_imports(include=["pksvd_cli"]):
        from pksvd_cli.errors import PksvdError
        from pksvd_cli.files import images

        seeds = import_module(f"seeds_{name}").SEEDS

        def rewrite(content):
            with suppress(PksvdError):
                picture = images.read(content, max_pixels=MAX_PIXELS)
                images.encode(picture, images.default_format(picture.header).extension)
                # Another format and stripping each parse more of the metadata.
                images.encode(picture, "tif", strip_metadata=len(content) % 2 == 1)

        # Codecs are imported on first use, and must be instrumented.
        for seed in seeds:
            rewrite(seed)

    corpus = Path(folder, name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed_{number}").write_bytes(seed)
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus}_", *LIMITS, *libfuzzer_options], rewrite)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
