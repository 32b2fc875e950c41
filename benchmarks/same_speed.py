"""Whether this checkout is as fast as another, through the calls and through the commands.

    git worktree add build/before COMMIT
    python benchmarks/same_speed.py build/before

The two run alternately. Other work on the machine only ever adds time, so the least time of each is compared too.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import imageio.v3 as iio
import numpy as np
import tifffile
from skimage import data

ROOT = Path(__file__).parents[1]
# Each case is repeated for about this long, and at least twice.
_SECONDS = 12


def noisy(clean: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).normal(clean, 20).round().clip(0, 255).astype(np.uint8)


def pan(planes: int, side: int) -> np.ndarray:
    scene = np.tile(data.camera(), (3, 3))
    return noisy(np.array([scene[step:, step // 2 :][:side, :side] for step in range(planes)]))


def calls() -> dict[str, Callable[[], object]]:
    from pksvd_cli import denoise, inpaint, learn_dictionary, sparse_code

    grey = noisy(data.camera())
    colour = noisy(data.astronaut())
    patches = np.lib.stride_tricks.sliding_window_view(grey.astype(np.float32), (8, 8)).reshape(-1, 64)
    dictionary = learn_dictionary(patches[::50], iterations=1)
    mask = np.zeros(grey.shape, bool)
    mask[200:206, 50:300] = True
    presets = ("fast", "balanced", "best", "paper")
    return {f"grey, {name}": partial(denoise, grey, 20, preset=name) for name in presets} | {
        "grey, no σ": partial(denoise, grey),
        "grey, 64×64": partial(denoise, grey[:64, :64], 20),
        "colour": partial(denoise, colour, 20, channel_axis=-1),
        "stack": partial(denoise, pan(16, 192), 20),
        "inpaint": partial(inpaint, grey, mask),
        "learn_dictionary": partial(learn_dictionary, patches[::6]),
        "sparse_code": partial(sparse_code, patches, dictionary, sparsity=10),
    }


def serve() -> None:
    """Time each call that is named on stdin."""
    named = calls()
    print("|".join(named), flush=True)
    for line in sys.stdin:
        start = perf_counter()
        named[line.strip()]()
        print(perf_counter() - start, flush=True)


def environment_for(checkout: Path) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return kept | {"PYTHONPATH": str(checkout.absolute())}


def compare(name: str, timers: list[Callable[[], float]]) -> None:
    before: list[float] = []
    after: list[float] = []
    while len(before) < 2 or sum(before + after) < _SECONDS:
        order = [(before, timers[0]), (after, timers[1])]
        for times, timer in order[:: -1 if len(before) % 2 else 1]:
            times.append(timer())
    ratios = f"{median(after) / median(before):.3f} | {min(after) / min(before):.3f}"
    print(f"| {name} | {len(before)} | {median(before):.3f} | {median(after):.3f} | {ratios} |", flush=True)


def time_calls(checkouts: list[Path]) -> None:
    def ask(server: subprocess.Popen[str], name: str = "") -> str:
        assert server.stdin and server.stdout
        if name:
            print(name, file=server.stdin, flush=True)
        return server.stdout.readline().strip()

    def seconds(server: subprocess.Popen[str], name: str) -> float:
        return float(ask(server, name))

    with ExitStack() as stack:
        command = [sys.executable, __file__, ".", "--serve"]
        start = partial(subprocess.Popen, command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        servers = [stack.enter_context(start(env=environment_for(each))) for each in checkouts]
        names, _ = map(ask, servers)
        for name in names.split("|"):
            for server in servers:
                ask(server, name)
            compare(name, [partial(seconds, server, name) for server in servers])


def time_commands(checkouts: list[Path], folder: Path, *, large: bool) -> None:
    def seconds(checkout: Path, line: str) -> float:
        command = [sys.executable, "-m", "pksvd_cli", *line.split()]
        start = perf_counter()
        subprocess.run(command, env=environment_for(checkout), cwd=folder, capture_output=True, check=True)
        return perf_counter() - start

    if large:
        tifffile.imwrite(folder / "stack.tif", pan(48, 1024).astype(np.uint16))
        lines = [f"denoise stack.tif --overwrite --preset fast{words}" for words in (" --sigma 20", "")]
    else:
        iio.imwrite(folder / "grey.png", noisy(data.camera()))
        iio.imwrite(folder / "6MP.jpg", noisy(np.tile(data.astronaut(), (4, 6, 1))), quality=95)
        lines = ["--help", "denoise grey.png --sigma 20 --overwrite", "denoise 6MP.jpg --preset fast --overwrite"]
        for checkout in checkouts:
            seconds(checkout, lines[1])
    for line in lines:
        compare(f"`{line}`", [partial(seconds, checkout, line) for checkout in checkouts])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("--large", action="store_true", help="time only a stack of 50 million pixels")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve()
        return
    checkouts = [options.other, ROOT]
    print("| Case | Runs | Before, s | After, s | Ratio of medians | Ratio of least times |\n" + "|---" * 6 + "|")
    if not options.large:
        time_calls(checkouts)
    with TemporaryDirectory() as folder:
        time_commands(checkouts, Path(folder), large=options.large)


if __name__ == "__main__":
    main()
