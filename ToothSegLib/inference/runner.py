"""Running a model's networks on a device."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .device import DeviceChoice, describe_error, use_mixed_precision

# Limits memory, since every concurrent item has separate activations.
MAX_CONCURRENT_ITEMS = 4


@dataclass
class NetworkRunner:
    """A model's networks, by stage. A fallback to the CPU replaces `device_choice`."""

    networks: Mapping[str, nn.Module]
    device_choice: DeviceChoice

    def run_network(self, stage: str, batch: Tensor) -> list[Tensor]:
        """Return the outputs of a stage's network, as float32 on the CPU."""
        try:
            return self._run_on_device(stage, batch)
        except RuntimeError as error:
            # Only PyTorch's allocator raises OutOfMemoryError. CUDA's libraries raise RuntimeError.
            if self.device_choice.device.type == "cpu":
                raise
            self.device_choice = self.device_choice.fall_back(describe_error(error))
        return self._run_on_device(stage, batch)

    def map_items[Item, Output](
        self, function: Callable[[Item], Output], items: Sequence[Item], progress: Callable[[float], None]
    ) -> list[Output]:
        """Apply `function`, which runs networks, to every item. `progress` is called on this thread, and may raise.

        On a CPU, small inputs scale better over items than within a layer, so PyTorch's threads are divided among
        concurrent items. On a GPU the items run in sequence, since a fallback moves the networks.
        """
        thread_count = torch.get_num_threads()
        worker_count = min(thread_count, MAX_CONCURRENT_ITEMS) if self.device_choice.device.type == "cpu" else 1
        pool = ThreadPoolExecutor(
            worker_count, initializer=torch.set_num_threads, initargs=(thread_count // worker_count,)
        )
        try:
            outputs = []
            for index, future in enumerate([pool.submit(function, item) for item in items]):
                progress(index / len(items))
                outputs.append(future.result())
            return outputs
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(thread_count)

    def _run_on_device(self, stage: str, batch: Tensor) -> list[Tensor]:
        device = self.device_choice.device
        network = self.networks[stage]
        # A transfer that failed may have moved only the first parameters.
        if any(tensor.device.type != device.type for tensor in network.parameters()):
            network.to(device)
        with torch.no_grad(), use_mixed_precision(device):
            return [output.float().cpu() for output in network(batch.to(device))]
