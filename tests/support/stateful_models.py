"""Models whose buffers hold something at export, which their programs do not store."""

import torch
from torch import nn

from tests.support.device_models import RunningSum


class StartsAtOne(RunningSum):
    def __init__(self):
        super().__init__()
        self.total += 1


class UsedCache(nn.Module):
    """Attention over a cache that is full of old entries, which a mask hides."""

    def __init__(self):
        super().__init__()
        self.register_buffer("k_cache", torch.randn(1, 2, 8, 4))
        self.register_buffer("v_cache", torch.randn(1, 2, 8, 4))

    def forward(self, x, position):
        self.k_cache[:, :, position], self.v_cache[:, :, position] = x.sin(), x.cos()
        is_seen = torch.arange(8)[None] <= position[:, None]
        return nn.functional.scaled_dot_product_attention(x, self.k_cache, self.v_cache, is_seen)

    def example_inputs(self):
        return torch.randn(1, 2, 3, 4), torch.arange(3)
