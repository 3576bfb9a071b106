"""A torch module as the policy's network.

poet run train --set learner=ppo --set "learner.network={name: torch, factory: examples/custom_network.py:Residual}"
"""

from torch import nn


class Residual(nn.Module):
    def __init__(self, input_count, output_count, width=64):
        super().__init__()
        self.encoder = nn.Linear(input_count, width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())
        self.head = nn.Linear(width, output_count)
        nn.init.normal_(self.head.weight, std=0.01)  # Small initial actions.

    def forward(self, inputs):
        hidden = self.encoder(inputs)
        return self.head(hidden + self.block(hidden))
