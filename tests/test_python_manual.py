import re
from pathlib import Path

from pictures import SAMPLES, sample

from pksvd_cli.metrics import psnr


def test_the_example_in_the_manual_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parent.parent / "docs/python.md").read_text(encoding="utf-8")
    (tmp_path / "sample_images").symlink_to(SAMPLES)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    assert min(psnr(sample("astronaut_clean"), names[name]) for name in ("result", "again")) > 32
