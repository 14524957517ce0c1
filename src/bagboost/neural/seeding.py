"""Seeding PyTorch's random generators for the duration of one training call."""

from collections.abc import Iterable
from contextlib import ExitStack

import torch


class SeedScope(ExitStack):
    """Seeds the generators of the devices in use, and restores their states on exit.

    `torch.random.fork_rng()` with `torch.manual_seed()` would initialize every GPU of the machine.
    """

    def __init__(self, seed: int | None) -> None:
        super().__init__()
        self._seed = seed
        self._seeded_devices: set[torch.device] = set()

    def seed_devices(self, devices: Iterable[torch.device]) -> bool:
        """Seed those of `devices` that are not seeded yet, and return whether there were any."""
        if self._seed is None:
            return False
        new_devices = set(devices) - self._seeded_devices
        for device in new_devices:
            state = torch.Generator(device).manual_seed(self._seed).get_state()
            if device.type == "cpu":
                self.callback(torch.set_rng_state, torch.get_rng_state())
                torch.set_rng_state(state)
            else:
                backend = torch.get_device_module(device)
                self.callback(backend.set_rng_state, backend.get_rng_state(device), device)
                backend.set_rng_state(state, device)
        self._seeded_devices |= new_devices
        return bool(new_devices)
