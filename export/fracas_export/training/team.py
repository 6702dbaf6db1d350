"""The processes that `torchrun` starts. They share each batch, and all take the same step.

Only tensors pass between them, so that nothing is unpickled.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, distributed

Thing = TypeVar("Thing")

# The others wait while the first on each machine decodes the footage.
_PATIENCE = timedelta(hours=12)


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    local_rank: int = 0

    @property
    def leads(self) -> bool:
        """Only the first process reports, and reads or writes checkpoints."""
        return self.rank == 0

    def share(self, things: Sequence[Thing]) -> Sequence[Thing]:
        """An unbroken part, since the classes alternate. Nobody gets nothing."""
        start, stop = (len(things) * rank // self.size for rank in (self.rank, self.rank + 1))
        return things[start : max(stop, start + 1)]

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """In place, over all the processes."""
        distributed.all_reduce(flat := torch.cat([tensor.flatten() for tensor in tensors]))
        for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))

    def follow_leader(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            distributed.broadcast(dense := tensor.contiguous(), 0)
            tensor.copy_(dense)

    def leaders(self, content: bytes) -> bytes:
        self.follow_leader([length := torch.tensor([len(content)])])
        shared = torch.from_numpy(np.resize(np.frombuffer(content, np.uint8), int(length)))
        self.follow_leader([shared])
        return shared.numpy().tobytes()

    @contextmanager
    def first_on_each_machine_first(self) -> Iterator[None]:
        if self.size > 1 and self.local_rank:
            self.add_up([torch.zeros(1)])
        yield
        if self.size > 1 and not self.local_rank:
            self.add_up([torch.zeros(1)])


@contextmanager
def joined() -> Iterator[tuple[Team, torch.device]]:
    """Without `torchrun`, a team of one."""
    device, local_rank = torch.device("cpu"), int(os.environ.get("LOCAL_RANK", 0))
    if torch.cuda.is_available():
        torch.cuda.set_device(device := torch.device("cuda", local_rank))
    if not distributed.is_torchelastic_launched():
        yield Team(), device
        return
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_PATIENCE)
    team = Team(distributed.get_rank(), distributed.get_world_size(), local_rank)
    if not team.leads:
        logging.getLogger("fracas_export").setLevel(logging.WARNING)
    try:
        yield team, device
    finally:
        distributed.destroy_process_group()
