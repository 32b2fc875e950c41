"""Training the networks, on a CPU or a GPU. Only this package needs PyTorch."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        'pksvd_cli.training needs torch: run pip install torch, or in the source folder pip install ".[train]"',
        name="torch",
    )
