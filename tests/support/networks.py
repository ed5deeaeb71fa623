"""Networks at realistic widths, and one in which any single layer can be made slow."""

from functools import cache

import torch
from torch import nn
from torch.nn import functional as F


def conv_bn(inputs, outputs, kernel, stride=1, groups=1, act=nn.ReLU6):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *([act()] if act else []))


class Bottleneck(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        wide = 6 * inputs
        self.expand = conv_bn(inputs, wide, 1)
        self.depthwise = conv_bn(wide, wide, 3, stride, groups=wide, act=nn.Hardswish)
        self.project = conv_bn(wide, outputs, 1, act=None)
        self.is_residual = stride == 1 and inputs == outputs

    def forward(self, x):
        y = self.project(self.depthwise(self.expand(x)))
        return x + y if self.is_residual else y


class MobileNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = conv_bn(3, 16, 3, 2)
        sizes = [(16, 24, 2), (24, 24, 1), (24, 64, 2), (64, 160, 2)]
        self.blocks = nn.Sequential(*(Bottleneck(*size) for size in sizes))
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.head = nn.Linear(160, 1000)

    def forward(self, x):
        return self.head(self.pool(self.blocks(self.stem(x))).flatten(1))

    def example_inputs(self):
        return (torch.randn(1, 3, 224, 224),)


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = conv_bn(width, width, 3, act=None)
        self.act = nn.ReLU()

    def forward(self, x):
        return self.act(x + self.body(x))


class ResNet(nn.Module):
    """Activations that follow a sum, which the export fuses and the runtime may split off."""

    def __init__(self):
        super().__init__()
        self.stem = conv_bn(3, 16, 3)
        self.blocks = nn.Sequential(Residual(16), Residual(16))
        self.head = nn.Conv2d(16, 4, 1)

    def forward(self, x):
        return self.head(self.blocks(self.stem(x)))

    def example_inputs(self):
        return (torch.randn(1, 3, 32, 32),)


class Swish(nn.Module):
    def forward(self, x):
        return x * x.sigmoid()


class SwishNet(nn.Module):
    """In int8, the runtime replaces each activation, its product too, with one lookup table."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 8, 3), Swish(), nn.Conv2d(8, 8, 3), Swish())
        self.head = nn.Conv2d(8, 4, 1)

    def forward(self, x):
        return self.head(self.layers(x))

    def example_inputs(self):
        return (torch.randn(1, 3, 32, 32),)


class DecoderBlock(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        y = self.norm(x)
        q, k, v = (
            layer(y).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.q, self.k, self.v)
        )
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(DecoderBlock(512, 8), DecoderBlock(512, 8))

    def forward(self, x):
        return self.blocks(x)

    def example_inputs(self):
        return (torch.randn(1, 64, 512),)


LAYERS = 4


@cache
def with_slow_layer(slow):
    """A class of like convolutions in one delegate, of which `layers.<slow>` does 100x the work."""

    class OneSlowLayer(nn.Module):
        def __init__(self):
            super().__init__()
            kernels = [11 if layer == slow else 1 for layer in range(LAYERS)]
            self.layers = nn.ModuleList(nn.Conv2d(16, 16, k, padding=k // 2) for k in kernels)

        def forward(self, x):
            for layer in self.layers:
                x = layer(x).relu()
            return x

        def example_inputs(self):
            return (torch.randn(1, 16, 48, 48),)

    return OneSlowLayer


class Zoo(nn.Module):
    """Many kinds of XNNPACK node, among them those that are fused, rewritten or inserted."""

    def __init__(self):
        super().__init__()
        self.up = nn.ConvTranspose2d(4, 8, 2, 2)
        self.prelu = nn.PReLU(8)
        self.lone_norm = nn.BatchNorm2d(8)
        self.temporal = nn.Conv1d(8, 8, 3)
        self.first, self.gelu, self.second = nn.Linear(14, 14), nn.GELU(), nn.Linear(14, 14)

    def forward(self, x):
        y = F.avg_pool2d(self.prelu(self.up(F.max_pool2d(x * F.hardsigmoid(x), 2))), 2)
        y = self.lone_norm(F.leaky_relu(F.interpolate(y, scale_factor=2, mode="bilinear")))
        y = torch.cat([y, F.pad(y, (0, 0, 1, 1)).abs().sqrt()], 2)[:, :, :4, :4]
        y = self.second(self.gelu(self.first(self.temporal(y.reshape(1, 8, 16)))))
        y = torch.maximum(y.tanh().exp().log(), y.floor()) - torch.minimum(y.ceil(), -y) / (
            y * y + 1
        )
        return torch.bmm(y.clamp(0, 3).relu(), y.transpose(1, 2)).softmax(-1).sin().cos()

    def example_inputs(self):
        return (torch.randn(1, 4, 16, 16),)
