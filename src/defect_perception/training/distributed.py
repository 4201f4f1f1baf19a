"""The processes that train together under torchrun. Without it, there is one."""

import os
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

Value = TypeVar("Value")
_PATIENCE = timedelta(hours=1)  # One machine may take long to read a large set.


class DistributedContext:
    def __init__(self) -> None:
        self.rank = int(os.environ.get("RANK", 0))
        self.size = int(os.environ.get("WORLD_SIZE", 1))
        self.device = torch.device("cpu")
        if torch.cuda.is_available():
            self.device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
            torch.cuda.set_device(self.device)
        if self.size > 1:
            backend = "nccl" if self.device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=_PATIENCE)

    @property
    def is_leader(self) -> bool:
        """Only the leader reads and writes the run's folder, so machines need share no disk."""
        return self.rank == 0

    def in_step(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over all processes."""
        return DistributedDataParallel(network) if self.size > 1 else network

    def from_leader(self, value: Value) -> Value:
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def highest(self, *values: float) -> list[float]:
        """Each value's maximum over all processes, so that they keep one clock and one end."""
        if self.size == 1:
            return list(values)
        shared = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(shared, distributed.ReduceOp.MAX)
        return shared.tolist()

    def disband(self) -> None:
        if self.size > 1:
            # Gloo aborts a process that ends while its threads still hold the last step's tensors.
            distributed.barrier()
            distributed.destroy_process_group()
