"""The JSON and CSV reports, escaping, short paths and the picture of the atoms."""

import csv
import io
import json
import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pksvd_cli.reports.data import csv_report, json_report
from pksvd_cli.reports.escaping import printable, shell_command
from pksvd_cli.reports.mosaic import atom_mosaic, by_popularity
from pksvd_cli.reports.privacy import ShortPaths
from pksvd_cli.reports.records import Record, Report, Scores
from pksvd_cli.sparse.dictionary import Dictionary

AWKWARD_NAMES = ["it's $HOME `x`.png", "two\nlines\x1b.png", os.fsdecode(b"caf\xe9.png"), "猫\u202egnp.png"]


def report_of(*records):
    return Report("denoise", ["pksvd"], {}, list(records))


def test_json_is_strict_when_psnr_is_infinite():
    scores = Scores(psnr_after=math.inf, mse_after=0.0, ssim_after=math.nan)
    text = json_report(report_of(Record("a", scores=scores)), "1")
    (result,) = json.loads(text, parse_constant=pytest.fail)["results"]
    assert (result["psnr_after"], result["mse_after"], result["ssim_after"]) == (None, 0, None)


def test_a_spreadsheet_takes_names_as_text_and_numbers_as_numbers():
    names = ["=1+1.png", "+a.png", "-a.png", "@a.png", " =a.png", "\t=a.png", 'a;=1,"b".png']
    records = [Record(name, scores=Scores(psnr_before=-3.5)) for name in names]
    text = csv_report(report_of(*records))
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["input"] for row in rows] == [*(f"'{name}" for name in names[:5]), r"\t=a.png", names[6]]
    assert rows[0]["psnr_before"] == "-3.5"


def test_printable_escapes_only_what_cannot_be_shown():
    expected = [AWKWARD_NAMES[0], r"two\nlines\x1b.png", r"caf\xe9.png", r"猫\u202egnp.png"]
    assert list(map(printable, AWKWARD_NAMES)) == expected


def test_a_shell_reads_names_back_as_they_were():
    command = shell_command(["printf", r"%s\0", *AWKWARD_NAMES])
    assert command == printable(command)
    echoed = subprocess.run(["bash", "-c", command], capture_output=True, check=True).stdout
    assert os.fsdecode(echoed).split("\0")[:-1] == AWKWARD_NAMES


@pytest.mark.parametrize(
    ("arguments", "text", "expected"),
    [
        ("/home/al/in /mnt/al/out", "/home/al/in/x/a.png to /mnt/al/out/a.png", "in/x/a.png to out/a.png"),
        ("/home/al/a/x.png /home/al/b/x.png", "/home/al/a/x.png /home/al/b/x.png", "a/x.png b/x.png"),
        ("/home/al/in /home/al/in/out", "/home/al/in/out/a.png", "in/out/a.png"),
        ("/data /home/al/in", "/home/al/in/a.png", "in/a.png"),
        ("/tmp/a.png my/tmp", "my/tmp/a.png", "my/tmp/a.png"),
    ],
)
def test_short_paths(arguments, text, expected):
    assert ShortPaths(map(Path, arguments.split())).in_text(text) == expected


def test_the_mosaic_shows_atoms_by_popularity_or_by_group():
    dictionary = Dictionary(np.eye(4), usage=np.array([1, 9, 3, 5]), groups=np.array([0, 1, 1, 0]))
    assert by_popularity(dictionary).tolist() == [1, 3, 2, 0]
    for by_group, border, expected in ((False, 1, [1, 3, 2, 0]), (True, 2, [3, 0, 1, 2])):
        mosaic = atom_mosaic(dictionary, by_group=by_group)[..., 0]
        cells = [cell for row in np.vsplit(mosaic, 2) for cell in np.hsplit(row, 2)]
        assert [cell[border:-border:4, border:-border:4].argmax() for cell in cells] == expected
