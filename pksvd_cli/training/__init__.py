"""Training the networks, on a CPU or a GPU. Only this package needs PyTorch."""

from pksvd_cli.extras import missing_extra

if problem := missing_extra("train", "pksvd_cli.training"):
    raise ModuleNotFoundError(problem, name="torch")
