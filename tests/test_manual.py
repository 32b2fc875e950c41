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
from pksvd_cli.denoising.presets import FILLING, PRESETS
from pksvd_cli.files.formats import FORMATS
from pksvd_cli.fitted.tables import FOLDER
from pksvd_cli.learning.settings import LearningSettings
from pksvd_cli.metrics import psnr
from pksvd_cli.stages.passes import PassTable

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def table(name, first_headers):
    """The rows by their first cell."""
    lines = page(name).partition(f"| {first_headers} |")[2].partition("\n\n")[0].splitlines()[2:]
    rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines)
    return {first: rest for first, *rest in rows}


def numbers(text):
    return [float(each.replace(",", "")) for each in re.findall(r"\d[\d,]*(?:\.\d+)?", text)]


def test_the_examples_run(tmp_path, monkeypatch):
    (tmp_path / "sample_images").symlink_to(SAMPLES)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page("python"), re.DOTALL)), names)
    assert min(psnr(sample("astronaut_clean"), names[name]) for name in ("result", "again")) > 32
    assert names["model"].score(names["patches"][:, :56], names["patches"][:, 56:]) > 0.7


@pytest.mark.parametrize("name", PRESETS)
def test_the_tables_of_presets(name):
    preset, (atoms, patches, iterations, coded, groups, network) = (
        PRESETS[name],
        table("algorithms", "Preset | Atoms")[name],
    )
    coding, *later = preset.stages
    assert numbers(f"{atoms} {patches} {iterations}") == [coding.atoms, preset.patches, coding.iterations]
    assert coded == {1: "all", 2: "a quarter"}[coding.step]
    passes = PassTable.named(later[0].table).light if later else ()
    assert numbers(groups) == [len(passes), *{each.group for each in passes}][: 2 * len(passes)]
    assert (numbers(network) or [1]) == [later[1].turns if later else 1]
    turns, stages = table("algorithms", "Preset | Most turns")[name]
    assert (int(turns), PRESETS[stages].stages[0]) == (FILLING[name].turns, FILLING[name].preset.stages[0])


@pytest.mark.parametrize("name", ["denoise", "inpaint", "estimate_noise", "sparse_code"])
def test_the_signatures(name):
    stated = re.search(rf"`{name}\((.*?)\)`", page("python"), re.DOTALL)[1]
    own, told = (
        inspect.signature(each).parameters.values()
        for each in (getattr(pksvd_cli, name), eval(f"(lambda {stated}: 0)"))
    )
    assert [(each.name, each.kind, each.default) for each in own] == [
        (each.name, each.kind, each.default) for each in told
    ]


def test_the_defaults_of_learning():
    stated = {name: cells[0] for name, cells in table("python", "Setting | Default").items()}
    for field in fields(LearningSettings):
        assert f"`{field.name}`" in page("python") + page("subclustering") or field.name == "method"
        if field.name in stated and field.default is not None:
            assert eval(stated[field.name]) == field.default
    learned = pksvd_cli.learn_dictionary(np.random.default_rng(0).standard_normal((600, 64)))
    assert [learned.size, len(learned.history)] == [numbers(stated[name])[0] for name in ("atoms", "iterations")]
    assert len(learned.popularity) == 64 / numbers(stated["sparsity"])[0]


@pytest.mark.parametrize("name", ["denoise", "learn"])
def test_the_defaults_of_options(name):
    defaults = {each.opts[-1]: each.default for each in pksvd.commands[name].params}
    section = page("commands").partition(f"\n## {name}\n")[2].partition("\n## ")[0]
    stated = dict(re.findall(r"\| `(--[\w-]+) .*?`(\w+)` \(the default\)", section))
    assert stated and stated == {option: defaults[option] for option in stated}


def test_every_extra_and_fitted_file_is_named():
    assert all(f"| `{each.extra}` |" in page("formats") for each in FORMATS if each.extra)
    assert all(f"`{path.stem}`" in page("training") for path in FOLDER.glob("*.npz"))


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], anchor
