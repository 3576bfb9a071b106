"""Factories for `network.name: torch`."""

import torch
from torch import nn


def create_small(input_count, output_count):
    return nn.Sequential(
        nn.Linear(input_count, 8), nn.LayerNorm(8), nn.Tanh(), nn.Dropout(), nn.Linear(8, output_count)
    )


class Branching(nn.Linear):
    """Its control flow depends on its input, which `torch.vmap` rejects, and it has a random buffer."""

    def __init__(self, input_count, output_count):
        super().__init__(input_count, output_count)
        self.register_buffer("offset", torch.randn(input_count))

    def forward(self, inputs):
        return super().forward(inputs + self.offset if inputs.abs().sum() >= 0 else inputs)


class Noisy(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs + torch.rand(1))


def create_wrong_output(input_count, output_count):
    return nn.Linear(input_count, output_count + 3)


def create_wrong_input(input_count, output_count):
    return nn.Linear(input_count + 1, output_count)


def create_lstm(input_count, output_count):
    return nn.LSTM(input_count, output_count)


def create_no_module(input_count, output_count):
    return torch.tanh
