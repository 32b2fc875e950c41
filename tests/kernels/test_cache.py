"""The cache of compiled kernels: it is never stale, and no trouble with it is fatal."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pksvd_cli

# A program that multiplies 2 by 3 on a kernel.
PRODUCT = """
import numpy as np
from pksvd_cli.kernels.products import inner_products
print(inner_products(np.full((4, 1), 2), np.full((1, 1), 3))[0, 0])
"""


def test_a_change_in_an_imported_file_renews_the_cache(tmp_path):
    package = tmp_path / "pksvd_cli"
    shutil.copytree(Path(pksvd_cli.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def product():
        return float(subprocess.check_output([sys.executable, "-c", PRODUCT], cwd=tmp_path, env=environment))

    assert product() == 6
    assert any((tmp_path / "cache").rglob("*.nbc"))
    # Make the vectors' multiplication an addition.
    vectors = package / "kernels/simd.py"
    vectors.write_text(vectors.read_text().replace('"fmul", "mul"', '"fadd", "add"'))
    assert product() == 5


def run_with_cache(folder, prepare=None, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)} | variables
    output = subprocess.check_output([sys.executable, "-c", PRODUCT], env=environment, preexec_fn=prepare)
    assert float(output) == 6


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_rebuilt(tmp_path, suffix):
    run_with_cache(tmp_path)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(b"")
    run_with_cache(tmp_path)
    assert path.stat().st_size > 100


@pytest.mark.slow
def test_a_full_quota_only_costs_time(tmp_path):
    run_with_cache(tmp_path, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)))


@pytest.mark.slow
def test_each_kind_of_processor_has_files_of_its_own(tmp_path):
    run_with_cache(tmp_path)
    run_with_cache(tmp_path, NUMBA_CPU_NAME="generic")
    assert len(list(tmp_path.rglob("*.nbi"))) == 2
