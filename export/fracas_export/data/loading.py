"""Prepares data in worker processes when a GPU does the computing."""

import torch
from torch.utils.data import DataLoader, Dataset

from fracas.board import core_count


def create_loader(
    dataset: Dataset, indices: range, device: torch.device, process_count: int = 1
) -> DataLoader:
    """`process_count` training processes share this machine's cores."""
    # On a CPU, workers would only compete with the computation for the same cores.
    if device.type != "cuda":
        return DataLoader(dataset, None, sampler=indices)
    worker_count = core_count() // min(process_count, torch.cuda.device_count()) - 1
    return DataLoader(
        dataset, None, sampler=indices, num_workers=max(worker_count, 0), pin_memory=True
    )
