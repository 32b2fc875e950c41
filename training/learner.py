"""A network of the product's shape in PyTorch, and the loop that trains one."""

import argparse
import json
import time
from dataclasses import asdict
from pathlib import Path

import torch
from winograd import Convolution

from pksvd_cli.fitted.tables import FOLDER, read_table
from pksvd_cli.networks.weights import is_inner, read_weights, write_weights

_WARM_UP_STEPS = 100
# The rate holds for this share of the steps, and then falls to zero in a straight line.
_HELD_SHARE = 0.3


class TrainedLayers:
    """The layers of `pksvd_cli.networks.shape`. Weights come into being at their first use."""

    def __init__(self):
        self.weights = {}

    def _pair(self, name, taps, inputs, outputs, gain=1.0):
        if name not in self.weights:
            # Residual branches and the last layer start small, so that the untrained network does little.
            gain *= 0.02 if name in ("last", "summary", "direct") else 1
            self.weights[name] = (torch.randn(taps, inputs, outputs) * gain / (taps * inputs) ** 0.5).requires_grad_()
            self.weights[f"{name}_bias"] = torch.zeros(outputs, requires_grad=True)
        # An input with fewer channels than the layer counts as zero in the others.
        weights = self.weights[name]
        return weights if weights.shape[1] == inputs else weights[:, :inputs], self.weights[f"{name}_bias"]

    def convolve(self, name, images, outputs, *, rectify=False, onto=None):
        pair = self._pair(name, 9, images.shape[3], outputs, 1.0 if onto is None else 0.3)
        return Convolution.apply(images, *pair, rectify, onto)

    def mix(self, name, images, outputs, *, rectify=False, onto=None):
        weights, biases = self._pair(name, 1, images.shape[3], outputs, 0.3 if name.startswith("enlarge") else 1.0)
        mixed = torch.addmm(biases, images.flatten(0, 2), weights[0]).view(*images.shape[:3], outputs)
        mixed = mixed.relu() if rectify else mixed
        return mixed if onto is None else onto + mixed

    def shrink(self, name, images, outputs):
        count, height, width, _ = images.shape
        folded = images.view(count, height // 2, 2, width // 2, -1).transpose(2, 3).flatten(3)
        return self.mix(name, folded, outputs)

    def enlarge(self, name, images, onto):
        mixed = self.mix(name, images, 4 * onto.shape[3]).unflatten(3, (2, -1)).transpose(2, 3)
        return (onto.view(mixed.shape) + mixed).reshape(onto.shape)

    def pool(self, name, images):
        width = images.shape[3]
        means = self.mix(f"{name}a", images, width, rectify=True).mean(dim=(1, 2), keepdim=True)
        return images + self.mix(f"{name}c", self.mix(f"{name}b", means, 2 * width, rectify=True), width)

    def attend(self, inputs, outputs):
        weights = outputs[..., -2:].flatten(1, 2).transpose(1, 2).softmax(dim=2)
        return torch.cat([weights @ each.flatten(1, 2) for each in (inputs, outputs)], dim=2).flatten(1)[:, None, None]


class Muon(torch.optim.Optimizer):
    """Momentum made orthogonal by Newton–Schulz steps (Jordan et al., 2024).

    PyTorch's own works in bfloat16, which is slow on processors that lack it.
    """

    def __init__(self, weights, lr, decay):
        super().__init__(weights, {"lr": lr, "decay": decay})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for weights in group["params"]:
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
            momentum.lerp_(weights.grad, 0.05)
            update = weights.grad.lerp(momentum, 0.95).flatten(0, 1)
            update = update / (update.norm() + 1e-12)
            for _ in range(5):
                gram = update.T @ update
                factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
                factor.diagonal().add_(3.4445)
                update = update @ factor
            weights.mul_(1 - group["lr"] * group["decay"]).sub_(update.view_as(weights), alpha=group["lr"])


def argument_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of training sets (see docs/training.md)")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoints", type=Path, default=Path("build"), help="a run continues from the one in here")
    parser.add_argument("--warm-start", metavar="NAME", help="begin from these shipped weights")
    parser.add_argument("--output", type=Path, default=FOLDER, help="a folder, by default the package's")
    parser.add_argument("--validation", type=int, default=6, help="how much to validate on, as examples of each kind")
    return parser


def new_layers(shape, inputs, seed):
    """Training runs on one core, as the kernels do here."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    layers = TrainedLayers()
    blank = torch.zeros(2, 2 * shape.multiple, 2 * shape.multiple, inputs)
    outputs = shape.apply(layers, blank)
    if shape.summary:
        shape.summarise(layers, blank, outputs)
    return layers


def load_shipped(name, layers):
    for key, values in read_weights(FOLDER / f"{name}.npz").items():
        own = layers.weights[key].data
        own.copy_(torch.from_numpy(values[tuple(map(slice, own.shape))]))


def origin_of(command, data, options):
    """How the weights were made. After a warm start that includes how the earlier ones were."""
    origin = {"script": f"python training/{command} --steps {options.steps}", "data": data, "seed": options.seed}
    if options.warm_start:
        origin["script"] += f" --warm-start {options.warm_start}"
        origin["start"] = read_table(options.warm_start)["origin"]
    return origin


def save(name, shape, weights, folder, origin):
    """Beside a table of their shape and origin."""
    write_weights(folder / f"{name}.npz", {key: each.detach().numpy() for key, each in weights.items()})
    (folder / f"{name}.json").write_text(json.dumps({"origin": origin, "shape": asdict(shape)}) + "\n")


def train(layers, loss_at, validate, *, steps, rate, checkpoint: Path, every=250):
    """Minimise `loss_at(step)`, continuing from `checkpoint` if it exists."""
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    inner = {name: each for name, each in layers.weights.items() if is_inner(name, each)}
    others = [each for name, each in layers.weights.items() if name not in inner]
    optimisers = Muon(inner.values(), rate, 0.02), torch.optim.Adam(others, rate / 5, betas=(0.9, 0.99))
    done, losses, since = 0, [], time.perf_counter()
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        done = saved["step"]
        for name, each in layers.weights.items():
            each.data.copy_(saved["weights"][name])
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
    for step in range(done + 1, steps + 1):
        share = min(step / _WARM_UP_STEPS, 1, (1 - (step - 1) / steps) / (1 - _HELD_SHARE))
        loss = loss_at(step)
        loss.backward()
        losses.append(loss.item())
        torch.nn.utils.clip_grad_norm_(layers.weights.values(), 2.0, error_if_nonfinite=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * share
            optimiser.step()
            optimiser.zero_grad()
        if step % every == 0 or step == steps:
            states = [optimiser.state_dict() for optimiser in optimisers]
            torch.save({"step": step, "weights": layers.weights, "optimisers": states}, checkpoint.with_suffix(".new"))
            checkpoint.with_suffix(".new").replace(checkpoint)
            with torch.no_grad():
                pace = (time.perf_counter() - since) / len(losses)
                print(f"step {step}: loss {sum(losses) / len(losses):.4f}, {pace:.3f} s each; {validate()}", flush=True)
            losses, since = [], time.perf_counter()
