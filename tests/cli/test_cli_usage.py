"""Help, completion, wrong usage, and what a command imports."""

import shlex
from importlib.metadata import version
from pathlib import Path

import pytest

from pksvd_cli.cli.app import pksvd as group

EXTRAS = ["astropy", "distributed", "mrcfile", "pillow_heif", "rawpy", "sklearn", "zarr"]


@pytest.mark.parametrize("command", ["", *group.commands])
def test_every_help_has_examples_that_parse(pksvd, command):
    text = pksvd(f"{command} --help").out
    examples = [line for line in text.partition("Examples:")[2].splitlines() if line.startswith("    pksvd ")]
    assert examples
    for example in examples:
        _, name, *words = shlex.split(example)
        assert name.startswith(command)
        if "--help" not in words:
            group.commands[name].make_context(name, words)


def test_the_reference_names_every_option():
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")
    options = set()
    for command in group.commands.values():
        for parameter in command.params:
            options.update(name for name in parameter.opts if name.startswith("-"))
    assert [name for name in options if f"`{name} " not in page and f"`{name}`" not in page] == []


def test_version(pksvd):
    assert pksvd("--version").out == f"pksvd {version('pksvd')}\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("pksvd den", "plain,denoise"),
        ("pksvd denoise --preset b", "plain,best"),
        ("pksvd denoise a", "file,a"),
    ],
)
def test_shell_completion(start, words, expected):
    variables = {"COMP_WORDS": words, "COMP_CWORD": str(words.count(" ")), "_PKSVD_COMPLETE": "bash_complete"}
    assert expected in start("", env=variables).communicate()[0].decode().splitlines()


@pytest.mark.parametrize(
    ("line", "explanation"),
    [
        ("denoise a.png --sigma -1", "0 or more"),
        ("denoise a.png --sigma nan", "finite"),
        ("denoise a.png --sigma lots", "such as 25"),
        ("denoise a.png --sigma 120%", "100%"),
        ("denoise a.png --sigma 300", "pixel values"),
        ("denoise a.png --sigma 0.1", "write 10%"),
        ("denoise a.png --strength inf", "finite"),
        ("denoise a.png --data-range 0", "above 0"),
        ("denoise a.png --threads 0", "--threads"),
        ("denoise a.png --overwrite --skip-existing", "together"),
        ("denoise a.png --sigma 0 --gain 2", "together"),
        ("denoise a.png --offset 100", "need --gain"),
        ("denoise a.png --crop 1,2,3", "X,Y,W,H"),
        ("denoise a.png --crop 40,40,30,30", "inside"),
        ("denoise a.png --axes QQ", "ZYX"),
        ("denoise a.png --format heic", "cannot write"),
        ("denoise a.png -o b.xyz", "cannot write"),
        ("denoise a.png -o b.png --format tif", "contradicts"),
        ("denoise a.png -o - --json", "stdout"),
        ("denoise . -o -", "stdout"),
        ("denoise . -o b.png", "folder"),
        ("denoise a.png --report r.txt", ".html"),
        ("denoise a.png --sigma 0 --save-dictionary d.npz", "nothing"),
        ("denoise a.png --output=", "empty"),
        ("learn a.png -o d.png", ".npz"),
        ("learn a.png -o d.npz --target-rmse 0.018", "write 1.8%"),
        ("inspect d.npz --plot a.bmp", ".png"),
        ("add-noise a.png -o b.png --sigma 5 --float", "cannot hold"),
        ("bench . --sigma 5 --method svd", "svd"),
        ("sharpen a.png", "sharpen"),
    ],
)
def test_wrong_usage_gets_one_line(refused, image, line, explanation):
    image("a.png")
    assert explanation in refused(line)


@pytest.mark.parametrize("name", ["missing.png", "broken.png", "raw.nef"])
@pytest.mark.parametrize(
    "line",
    [
        "denoise {} --report r.json",
        "learn {} -o d.npz",
        "estimate {}",
        "add-noise {} -o b.png --sigma 5",
        "compare {0} {0}",
        "bench {} --sigma 5",
        "inspect {}",
    ],
)
def test_a_bad_input_gets_one_line(refused, image, line, name):
    image("raw.png")
    Path("raw.nef").write_bytes(b"II*\0")
    Path("broken.png").write_bytes(Path("raw.png").read_bytes()[:200])
    assert name in refused(line.format(name), code=1)


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", ["numpy", *EXTRAS]),
        ("denoise a.png --sigma -1", ["numpy"]),
        ("denoise a.png --report r.txt", ["numpy"]),
        ("compare a.png a.png", ["numba"]),
        ("denoise a.png --sigma 20", ["skimage", "matplotlib", "jinja2", "tqdm", *EXTRAS]),
    ],
)
def test_commands_import_only_what_they_need(start, image, line, unwanted):
    image("a.png")
    log = start(line, env={"PYTHONPROFILEIMPORTTIME": "1"}).communicate()[1].decode()
    imported = {row.rpartition("|")[2].strip() for row in log.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint(unwanted)
