"""The optimisation loop, and saving enough of it to resume."""

import hashlib
import json
import logging
import math
import time
from pathlib import Path
from tempfile import NamedTemporaryFile

import torch
from safetensors import safe_open
from safetensors.torch import load, save
from torch import Tensor
from torch.optim import Optimizer

from fracas.errors import DatasetError
from fracas.files import write_atomically
from fracas.progress import progress_bar
from fracas_export.architecture import CALM
from fracas_export.data.loading import create_loader
from fracas_export.networks.base import Network, at_full_size
from fracas_export.training.draws import Draws
from fracas_export.training.examples import Batch, Batches
from fracas_export.training.recipes import Recipe

log = logging.getLogger(__name__)

SAVE_SECONDS = 60.0
_WARM_UP_SHARE = 0.05


def fit(network: Network, batches: Batches, device: torch.device, resume_file: Path) -> None:
    recipe, team = batches.recipe, batches.team
    network.to(device).train()
    team.follow_leader(network.state_dict().values())
    optimiser = _optimiser(network, recipe)
    peaks = [group["lr"] for group in optimiser.param_groups]
    run, trained = _fingerprint(batches), (network, optimiser, batches.draws)
    if team.leaders(run.encode()) != run.encode():
        raise DatasetError("This machine's clips or options differ from the first's. Align them.")
    saved = team.leaders(resume_file.read_bytes() if team.leads and resume_file.exists() else b"")
    first = _restore(saved, resume_file, run, *trained) if saved else 0
    loader = create_loader(batches, range(first, len(batches)), device, team.size)
    saved_at, losses = time.monotonic(), []
    with progress_bar() as bar:
        task = bar.add_task("Training", total=len(batches), completed=first, visible=team.leads)
        for step, batch in enumerate(loader, first):
            for group, peak in zip(optimiser.param_groups, peaks, strict=True):
                group["lr"] = peak * _rate_factor(recipe, (step + 0.5) / len(batches))
            backward = _backward if team.size == 1 else _shared_backward
            losses.append(backward(network, batches, batch, device))
            if not math.isfinite(losses[-1]):
                raise DatasetError(f"Training diverged at step {step + 1}. Try another --seed.")
            optimiser.step()
            optimiser.zero_grad()
            bar.advance(task)
            due = time.monotonic() - saved_at >= SAVE_SECONDS or step + 1 == len(batches)
            if due and team.leads:
                _save(resume_file, run, step + 1, *trained)
                log.info(
                    "Step %d of %d, loss %.3f", step + 1, len(batches), sum(losses) / len(losses)
                )
                saved_at, losses = time.monotonic(), []
    network.eval()


def _backward(network: Network, batches: Batches, batch: Batch, device: torch.device) -> float:
    recipe, classes = batches.recipe, network.architecture.classes
    clips, targets, spans = batch
    total = 0.0
    # Small chunks keep a CPU's caches warm, and bound the memory of the papers' whole clips.
    is_chunked = recipe.paper or device.type == "cpu"
    at_once = recipe.batch_at_once if recipe.batch_at_once and is_chunked else len(targets)
    for start in range(0, len(targets), at_once):
        part = slice(start, start + at_once)
        inputs = at_full_size({name: clip[part].to(device) for name, clip in clips.items()})
        wanted = targets[part].to(device)
        with torch.autocast(device.type, torch.bfloat16, recipe.bfloat16 and _has_bfloat16(device)):
            if recipe.paper:
                loss = network.paper_loss(inputs, wanted)
            else:
                loss, logits = network.compute_training_loss(inputs, wanted)
                sought = [name != CALM for name in classes]
                alarm = network.probabilities(logits.detach())[:, sought].amax(1)
                batches.draws.learn(spans[part], alarm)
        loss = loss * len(wanted) / len(targets)
        loss.backward()
        total += loss.item()
    return total


def _shared_backward(
    network: Network, batches: Batches, batch: Batch, device: torch.device
) -> float:
    """Every process ends with the whole batch's gradients, and with what all have found hard."""
    hardness, count = batches.draws.hardness, len(batch[1])
    before = hardness.clone()
    totals = torch.tensor([_backward(network, batches, batch, device), 1], device=device)
    gradients = [weights.grad for weights in network.parameters() if weights.grad is not None]
    learnt = (hardness - before).to(device)
    batches.team.add_up([*(each.mul_(count) for each in (totals, *gradients)), learnt])
    for gradient in gradients:
        gradient /= totals[1]
    hardness[:] = (before + learnt.cpu()).clamp(0, 1)
    return (totals[0] / totals[1]).item()


def _has_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _optimiser(network: Network, recipe: Recipe) -> Optimizer:
    rate, decay = recipe.learning_rate, recipe.weight_decay
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(network.parameters(), rate, 0.9, weight_decay=decay, nesterov=True)
    if recipe.optimiser == "adam":
        return torch.optim.Adam(network.parameters(), rate, weight_decay=decay)
    # Without batch norm the layers' scales differ a hundredfold, so each moves by its own.
    relative = network.architecture.network == "spike"
    groups = [
        {
            "params": [weights],
            "lr": rate * (weights.detach().square().mean().sqrt().item() if relative else 1),
            "weight_decay": decay if weights.dim() > 1 else 0,
        }
        for weights in network.parameters()
    ]
    return torch.optim.AdamW(groups, fused=True)


def _rate_factor(recipe: Recipe, done: float) -> float:
    if recipe.paper:
        return 0.1 ** sum(done > share for share in recipe.tenth_after)
    return min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))


def _fingerprint(batches: Batches) -> str:
    clips = [(decoded.clip.path.name, decoded.clip.label) for decoded in batches.clips]
    described = repr((clips, batches.architecture, batches.recipe, batches.seed))
    return hashlib.sha256(described.encode()).hexdigest()


def _save(
    path: Path, run: str, step: int, network: Network, optimiser: Optimizer, draws: Draws
) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    tensors["draws/hardness"] = draws.hardness
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in moments.items()}
    tensors = {name: value.cpu().contiguous() for name, value in tensors.items()}
    write_atomically(path, save(tensors, {"progress": json.dumps({"run": run, "step": step})}))


def _restore(
    saved: bytes, path: Path, run: str, network: Network, optimiser: Optimizer, draws: Draws
) -> int:
    parts: dict[str, dict[str, Tensor]] = {}
    with NamedTemporaryFile() as copy:
        Path(copy.name).write_bytes(saved)
        with safe_open(copy.name, "pt") as file:
            progress = json.loads(file.metadata()["progress"])
    for key, tensor in load(saved).items():
        owner, name = key.split("/")
        parts.setdefault(owner, {})[name] = tensor
    if progress["run"] != run:
        raise DatasetError(
            f"{path} belongs to an unfinished run with other clips or settings. "
            "Repeat that command to resume it, choose another --out, or delete the file."
        )
    network.load_state_dict(parts.pop("network"))
    draws.hardness[:] = parts.pop("draws")["hardness"]
    weights = [each for group in optimiser.param_groups for each in group["params"]]
    # The fused optimiser pairs numbers by their place in memory, so the layouts must agree.
    moments = {
        int(index): {
            name: torch.empty_like(weights[int(index)]).copy_(value) if value.dim() else value
            for name, value in values.items()
        }
        for index, values in parts.items()
    }
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    log.info("Resuming after step %d", progress["step"])
    return progress["step"]
