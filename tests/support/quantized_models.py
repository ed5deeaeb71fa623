"""Tiny models to quantize, and faults to plant in them."""

import torch
from torch import nn

#: How many times its usual size a planted outlier is.
OUTLIER = 100


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(width)

    def forward(self, x):
        y = torch.relu(self.bn1(self.conv1(x)))
        y = self.bn2(self.conv2(y))
        return torch.relu(x + y)


class ConvNet(nn.Module):
    """Takes an image, and gives the logits of 10 classes."""

    #: Each is a layer, the module that adds its bias, and the only layer that reads the result.
    CHAINS = (("stem", "stem_bn", "down"), ("block.conv1", "block.bn1", "block.conv2"))

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.stem_bn = nn.BatchNorm2d(8)
        self.down = nn.Conv2d(8, 16, 3, stride=2, padding=1)
        self.block = Residual(16)
        self.pool = nn.AvgPool2d(2)
        self.head = nn.Linear(64, 10)

    def forward(self, x):
        x = torch.relu(self.stem_bn(self.stem(x)))
        x = torch.relu(self.down(x))
        x = self.block(x)
        return self.head(self.pool(x).flatten(1))

    @staticmethod
    def example():
        return (torch.randn(1, 3, 8, 8),)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm1 = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width)
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width)

    def forward(self, x):
        y = self.norm1(x)
        scores = self.query(y) @ self.key(y).transpose(1, 2)
        x = x + self.out(scores.softmax(-1) @ self.value(y))
        return x + self.down(torch.relu(self.up(self.norm2(x))))


class Transformer(nn.Module):
    """Takes 8 tokens, and gives 48 logits for each."""

    CHAINS = (("block.value", "block.value", "block.out"), ("block.up", "block.up", "block.down"))

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(48, 64)
        self.block = Block(64)
        self.head = nn.Linear(64, 48)

    def forward(self, tokens):
        return self.head(self.block(self.embedding(tokens)))

    @staticmethod
    def example():
        return (torch.randint(48, (1, 8)),)


@torch.no_grad()
def make(model, activation_outlier=None, weight_outlier=None):
    """Return the same module on every call, with an outlier in the layers that are named.

    An outlier is in a channel that adds nothing to the float result, so all the harm that it does
    comes from the scale that it forces on the other channels.
    """
    torch.manual_seed(0)
    module = model().eval()
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight)
        elif isinstance(layer, nn.BatchNorm2d):  # As if trained, so that folding changes weights.
            for positive in (layer.weight, layer.running_var):
                positive.uniform_(0.6, 1.4)
            for centred in (layer.bias, layer.running_mean):
                centred.normal_(0, 0.2)
    layers = dict(module.named_modules())
    if activation_outlier:
        [(_, biased, reader)] = [chain for chain in model.CHAINS if chain[0] == activation_outlier]
        layers[biased].bias[0] = 4 * OUTLIER
        layers[reader].weight[:, 0] = 0
    if weight_outlier:
        [(_, biased, reader)] = [chain for chain in model.CHAINS if chain[2] == weight_outlier]
        layers[biased].weight[0] = layers[biased].bias[0] = 0
        layers[reader].weight[:, 0] = OUTLIER * layers[reader].weight.abs().max()
    return module


def examples(model, count, seed):
    torch.manual_seed(seed)
    return [model.example() for _ in range(count)]
