"""The manual's examples run, and its tables and defaults are the code's."""

import inspect
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from pictures import SAMPLES, sample

import pksvd_cli
from pksvd_cli.cli.app import pksvd
from pksvd_cli.denoising.preset_names import PRESET_NAMES
from pksvd_cli.denoising.presets import INPAINTING_ITERATIONS, Kind, build_inpainting_preset, build_preset
from pksvd_cli.files.formats import FORMATS
from pksvd_cli.fitted.tables import FOLDER
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.metrics import psnr

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def table(name, first_headers):
    """The rows by their first cell."""
    _, _, after_headers = page(name).partition(f"| {first_headers} |")
    text, _, _ = after_headers.partition("\n\n")
    rows = {}
    for line in text.splitlines()[2:]:
        first, *rest = (cell.strip(" `") for cell in line.strip("|").split("|"))
        rows[first] = rest
    return rows


def numbers(text):
    return [float(number.replace(",", "")) for number in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


def parameters(function):
    signature = inspect.signature(function)
    return [(parameter.name, parameter.kind, parameter.default) for parameter in signature.parameters.values()]


def anchors(path):
    """What a link may name after `#`, for each heading of a page."""
    titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_examples_run(tmp_path, monkeypatch):
    (tmp_path / "sample_images").symlink_to(SAMPLES)
    monkeypatch.chdir(tmp_path)
    names = {}
    examples = re.findall(r"```python\n(.*?)```", page("python"), re.DOTALL)
    exec("".join(examples), names)
    for name in ("result", "again"):
        assert psnr(sample("astronaut_clean"), names[name]) > 32
    assert names["model"].score(names["patches"][:, :56], names["patches"][:, 56:]) > 0.7


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_the_table_of_presets(name):
    atoms, patches, iterations, coded, filtering, network = table("algorithms", "Preset | Atoms")[name]
    preset = build_preset(name)
    coding, *later_stages = preset.stages[Kind.GENERAL]
    assert numbers(f"{atoms} {patches} {iterations}") == [coding.atoms, preset.patches, coding.iterations]
    assert coded == {1: "all", 2: "a quarter"}[coding.step]
    if not later_stages:
        assert filtering == network == "none"
        return

    non_local, cnn, *_ = later_stages
    passes = non_local.table.light
    group_sizes = {each.group for each in passes}
    assert numbers(filtering) == [len(passes), *group_sizes]
    ensemble_size = numbers(network) or [1]
    assert ensemble_size == [cnn.ensemble_size]


@pytest.mark.parametrize("name", PRESET_NAMES)
def test_the_table_of_inpainting(name):
    iterations, stages_of = table("algorithms", "Preset | Most iterations")[name]
    assert int(iterations) == INPAINTING_ITERATIONS[name]
    assert build_preset(stages_of).stages[Kind.GENERAL][0] == build_inpainting_preset(name).stages[Kind.GENERAL][0]


@pytest.mark.parametrize("name", ["denoise", "inpaint", "estimate_noise", "sparse_code"])
def test_the_signatures(name):
    stated = re.search(rf"`{name}\((.*?)\)`", page("python"), re.DOTALL)[1]
    documented = eval(f"(lambda {stated}: 0)")
    assert parameters(getattr(pksvd_cli, name)) == parameters(documented)


def test_the_defaults_of_learning():
    stated = {name: cells[0] for name, cells in table("python", "Setting | Default").items()}
    for field in fields(LearningSettings):
        assert f"`{field.name}`" in page("python") + page("subclustering") or field.name == "method"
        if field.name in stated and field.default is not None:
            assert eval(stated[field.name]) == field.default
    learned = pksvd_cli.learn_dictionary(np.random.default_rng(0).standard_normal((600, 64)))
    assert learned.size == numbers(stated["atoms"])[0]
    assert len(learned.history) == numbers(stated["iterations"])[0]
    assert len(learned.popularity) == 64 / numbers(stated["sparsity"])[0]


@pytest.mark.parametrize("name", ["denoise", "learn"])
def test_the_defaults_of_options(name):
    defaults = {each.opts[-1]: each.default for each in pksvd.commands[name].params}
    section = page("commands").partition(f"\n## {name}\n")[2].partition("\n## ")[0]
    stated = dict(re.findall(r"\| `(--[\w-]+) .*?`(\w+)` \(the default\)", section))
    assert stated
    assert stated == {option: defaults[option] for option in stated}


def test_every_extra_and_fitted_file_is_named():
    assert all(f"| `{each.extra}` |" in page("formats") for each in FORMATS if each.extra)
    assert all(f"`{path.stem}`" in page("training") for path in FOLDER.glob("*.npz"))


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            assert anchor in anchors(linked), anchor
