import os
import shutil
import subprocess
import sys
from pathlib import Path

import pksvd_cli

PRODUCT = (
    "from pksvd_cli.kernels.products import *; print(inner_products(np.full((4, 1), 2), np.full((1, 1), 3))[0, 0])"
)


def test_a_change_in_an_imported_file_renews_the_cache(tmp_path):
    package = tmp_path / "pksvd_cli"
    shutil.copytree(Path(pksvd_cli.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def product():
        return float(subprocess.check_output([sys.executable, "-c", PRODUCT], cwd=tmp_path, env=environment))

    assert product() == 6 and any((tmp_path / "cache").rglob("*.nbc"))
    vectors = package / "kernels/simd.py"
    vectors.write_text(vectors.read_text().replace('"fmul", "mul"', '"fadd", "add"'))
    assert product() == 5
