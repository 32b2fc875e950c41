"""What the scripts that train a network share: their options, and the way from a run to the shipped files."""

import argparse
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

import pksvd_cli.training
from pksvd_cli.errors import PksvdError
from pksvd_cli.fitted.tables import FOLDER, read_table
from pksvd_cli.networks.shape import Shape
from pksvd_cli.networks.weights import read_weights, write_weights
from pksvd_cli.training.identity import Run, digest_of_arrays, digest_of_files
from pksvd_cli.training.network import TrainableNetwork
from pksvd_cli.training.trainer import Report, train

CLEAN_SETS = "train400, train_photos, train_colour and simulations"
ALL_SETS = "train400, train_photos, train_colour, cameras/fit, cameras/whole_fit and simulations"


@dataclass(frozen=True)
class Task:
    """What a script trains.

    name: that of its files in `fitted`.
    command, sets: the script with its arguments, and its data in words, as those files record them.
    files: all that its batches are drawn from.
    held_out: the arrays that it validates on.
    validate: gives the scores on those, in words.
    """

    name: str
    command: str
    sets: str
    rate: float
    files: Iterable[Path]
    held_out: Iterable[np.ndarray]
    loss_at: Callable[[int], torch.Tensor]
    validate: Callable[[], str]


def argument_parser(description: str) -> argparse.ArgumentParser:
    shipped = sorted(path.stem for path in FOLDER.glob("*.npz"))
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of training sets (see docs/training.md)")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", help="such as cpu or cuda:1; by default CUDA if there is any")
    parser.add_argument("--checkpoints", type=Path, default=Path("build"), help="where an unfinished run is kept")
    parser.add_argument("--checkpoint-every", type=int, default=250, metavar="STEPS")
    parser.add_argument("--warm-start", choices=shipped, help="begin from these shipped weights")
    parser.add_argument("--output", type=Path, default=FOLDER, help="a folder, by default the package's")
    parser.add_argument("--validation", type=int, default=6, help="how much to validate on, as examples of each kind")
    return parser


def run_script(main: Callable[[], None]) -> None:
    """With one line in place of a traceback, for what one line can explain."""
    try:
        main()
    except PksvdError as error:
        raise SystemExit(str(error)) from error


def new_network(shape: Shape, inputs: int, options: argparse.Namespace) -> TrainableNetwork:
    """On a CPU, training runs on one core, as the Winograd kernel does."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    return TrainableNetwork(shape, inputs, seed=options.seed, device=options.device)


def shipped_weights(name: str) -> dict[str, np.ndarray]:
    return read_weights(FOLDER / f"{name}.npz")


def train_and_export(network: TrainableNetwork, task: Task, options: argparse.Namespace) -> None:
    """Write the weights, and beside them a table of their shape and origin."""
    # The start's origin is read now, since another run may replace it while this one trains.
    table = {"origin": _origin(task, options), "shape": asdict(network.shape)}
    checkpoint_path = options.checkpoints / f"{task.name}.pt"
    options.output.mkdir(parents=True, exist_ok=True)

    def print_report(report: Report) -> None:
        print(f"step {report.step}: loss {report.loss:.4f}, {report.seconds:.3f} s each; {task.validate()}", flush=True)

    run = _run_of(task, options)
    every = options.checkpoint_every
    train(network, task.loss_at, run, checkpoint_path=checkpoint_path, on_report=print_report, every=every)
    write_weights(options.output / f"{task.name}.npz", network.arrays())
    (options.output / f"{task.name}.json").write_text(json.dumps(table) + "\n")
    checkpoint_path.unlink(missing_ok=True)


def _run_of(task: Task, options: argparse.Namespace) -> Run:
    folders = Path(__file__).parent, Path(pksvd_cli.training.__file__).parent
    sources = [path for folder in folders for path in sorted(folder.glob("*.py"))]
    settings = {
        "command": task.command,
        # The simulators and the losses are code.
        "training code": digest_of_files(sources),
        # These show any change in the earlier stages or in the features, which every batch goes through too.
        "validation samples": digest_of_arrays(task.held_out),
    }
    return Run(options.steps, task.rate, options.seed, digest_of_files(task.files), settings)


def _origin(task: Task, options: argparse.Namespace) -> dict[str, Any]:
    """How the weights were made. After a warm start that includes how the earlier ones were."""
    script = f"python training/{task.command} --steps {options.steps}"
    origin = {"script": script, "data": task.sets, "seed": options.seed}
    if options.warm_start:
        origin["script"] += f" --warm-start {options.warm_start}"
        origin["start"] = read_table(options.warm_start)["origin"]
    return origin
