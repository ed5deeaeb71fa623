"""Models with a mistake in them, the same models put right, and sound ones that look similar.

`mistaken.export` leaves a model in the mode that it is made in, so each calls `eval()` itself.
"""

import numpy as np
import torch
from torch import nn
from torch._higher_order_ops.scan import scan
from torch.export import Dim
from torch.nn import functional


class Example(nn.Module):
    shape = (2, 16)

    def example_inputs(self):
        return (torch.randn(self.shape),)


class Between(Example):
    """Two linear layers with `inner` between them."""

    def __init__(self, inner):
        super().__init__()
        self.first, self.inner, self.last = nn.Linear(16, 16), inner, nn.Linear(16, 4)

    def forward(self, x):
        x = self.inner(self.first(x))
        return self.last(x)


def between(inner, shape=(2, 16)):
    model = Between(inner)
    model.shape = shape
    return model


# Training mode.


class SkipsSamples(nn.Module):
    """Stochastic depth, under a name that does not give it away."""

    def forward(self, x):
        if not self.training:
            return x
        return x * x.new_empty(x.shape[0], 1).bernoulli_(0.8).div_(0.8)


class DropPath(nn.Module):
    def forward(self, x):
        return x / 0.8 * (0.8 + torch.rand(x.shape[0], 1)).floor() if self.training else x


class AlwaysDrops(nn.Module):
    def forward(self, x):
        return functional.dropout(x, 0.5)


class DropsByName(nn.Module):
    def forward(self, x):
        from torch.nn.functional import dropout

        return dropout(x, 0.5)


class DropsInTraining(nn.Module):
    def forward(self, x):
        return functional.dropout(x, 0.5, training=self.training)


class DropsAndSums(nn.Module):
    """Dropout in two layers, of which the first has a fallback that `eval()` leaves."""

    def __init__(self):
        super().__init__()
        self.fc, self.drop = nn.Linear(16, 16), nn.Dropout()

    def forward(self, x):
        x = self.fc(functional.dropout(x, 0.5, self.training)).cumsum(1)
        return self.drop(self.fc(x))


class DropsOnPurpose(nn.Module):
    def forward(self, x):
        return functional.dropout(x, 0.5, training=True)


class Attends(nn.Module):
    def forward(self, x):
        return functional.scaled_dot_product_attention(x, x, x, dropout_p=0.1)


class AttendsByMode(nn.Module):
    def forward(self, x):
        rate = 0.1 if self.training else 0.0
        return functional.scaled_dot_product_attention(x, x, x, dropout_p=rate)


class Samples(nn.Module):
    def forward(self, x):
        return x + torch.randn(x.shape) * (torch.rand(x.shape) < x.sigmoid())


def dropout():
    return between(nn.Dropout(0.3))


def channel_dropout():
    return between(nn.Dropout2d(0.3), (1, 4, 2, 16))


def alpha_dropout():
    return between(nn.AlphaDropout(0.3))


def batch_norm():
    return between(nn.BatchNorm1d(16))


def stochastic_depth():
    return between(SkipsSamples())


def drop_path():
    return between(DropPath())


def functional_dropout():
    return between(AlwaysDrops()).eval()


def attention_dropout():
    return between(Attends(), (1, 2, 4, 16)).eval()


def imported_dropout():
    return between(DropsByName()).eval()


def dropout_by_mode():
    return between(DropsInTraining()).eval()


def attention_dropout_by_mode():
    return between(AttendsByMode(), (1, 2, 4, 16)).eval()


def dropout_and_sum():
    return between(DropsAndSums())


def monte_carlo():
    return between(DropsOnPurpose()).eval()


def sampler():
    return between(Samples()).eval()


def unaffected_by_mode():
    norms = nn.InstanceNorm1d(4), nn.BatchNorm1d(4, track_running_stats=False)
    return between(nn.Sequential(nn.Dropout(0.0), *norms), (2, 4, 16))


class WithLoss(Example):
    def __init__(self):
        super().__init__()
        self.net = dropout()

    def forward(self, x):
        return self.net(x).square().mean()


# State.


class Smooth(nn.Module):
    def __init__(self, start=1.0):
        super().__init__()
        self.register_buffer("level", torch.full((2, 16), start))

    def forward(self, x):
        self.level.mul_(0.9).add_(0.1 * x.detach())
        return x + self.level


class SmoothByCopy(Smooth):
    def forward(self, x):
        level = 0.9 * self.level + 0.1 * x.detach()
        self.level.copy_(level)
        return x + level


class SumsLocally(nn.Module):
    def forward(self, x):
        total = torch.ones(2, 16)
        return total.add_(x)


class Overwrites(nn.Module):
    """Buffers that start at one, and whose start no output depends on."""

    def __init__(self):
        super().__init__()
        for name in ("copied", "assigned", "cleared", "calls"):
            self.register_buffer(name, torch.ones(2, 16))

    def forward(self, x):
        x = x.detach()
        self.copied.copy_(x)
        self.assigned[:] = 2 * x
        self.cleared.zero_().add_(x)
        self.calls.add_(1)
        return self.copied + self.assigned + self.cleared


class Delays(nn.Module):
    """The start of `newer` reaches the output only in the second call."""

    def __init__(self):
        super().__init__()
        self.register_buffer("newer", torch.ones(2, 16))
        self.register_buffer("older", torch.zeros(2, 16))

    def forward(self, x):
        result = x + self.older
        self.older.copy_(self.newer * 2)
        self.newer.copy_(x.detach())
        return result


class WritesHalves(Smooth):
    def forward(self, x):
        self.level[:1], self.level[1:] = x.detach()[1:], x.detach()[:1]
        return self.level * 2


class Remembers(Example):
    def __init__(self):
        super().__init__()
        self.register_buffer("history", torch.zeros(64, 16))

    def forward(self, x, positions):
        self.history[positions] = x
        return self.history.sum(0)

    def example_inputs(self):
        return torch.randn(self.shape), torch.tensor([3, 4])


def writing_halves():
    return between(WritesHalves()).eval()


def smoothing():
    return between(Smooth()).eval()


def smoothing_by_copy():
    return between(SmoothByCopy()).eval()


def summing_locally():
    return between(SumsLocally()).eval()


def smoothing_blocks():
    return between(nn.Sequential(Smooth(), Smooth(), Smooth())).eval()


def smoothing_from_zero():
    return between(Smooth(0.0)).eval()


def overwriting():
    return between(Overwrites()).eval()


def delaying():
    return between(Delays()).eval()


class Total(Example):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(self.shape))


class Adds(Total):
    def forward(self, x):
        return self.total.add_(x) * 1


class Reads(Total):
    def forward(self, x):
        return self.total * x


class Resets(Total):
    def forward(self, x):
        self.total.zero_()
        return x * 1


# Dynamic shapes.


class Thumbnail(Example):
    shape = (1, 1, 64, 64)

    def __init__(self, most):
        super().__init__()
        self.conv = nn.Conv2d(1, 4, 3, stride=2)
        sizes = (Dim(name, min=8, max=most) if most else Dim.DYNAMIC for name in ("h", "w"))
        self.dynamic_shapes = {"photo": dict(zip((2, 3), sizes, strict=True))}

    def forward(self, photo):
        return self.conv(photo).flip(3).mean((2, 3))


def huge_photo():
    return Thumbnail(8192).eval()


def small_photo():
    return Thumbnail(64).eval()


def modest_photo():
    return Thumbnail(512).eval()


def unbounded_photo():
    return Thumbnail(None).eval()


class Logits(nn.Module):
    def __init__(self, most):
        super().__init__()
        self.embed, self.head = nn.Embedding(8, 2), nn.Linear(2, 8192, bias=False)
        self.dynamic_shapes = {"tokens": {1: Dim("length", max=most)}}

    def forward(self, tokens):
        return self.head(self.embed(tokens))

    def example_inputs(self):
        return (torch.tensor([[1, 2, 3]]),)


def ordinary_prompt():
    return Logits(4096).eval()


def endless_prompt():
    return Logits(131072).eval()


# Loops.


class Recurrent(Example):
    def __init__(self, steps, size=3):
        super().__init__()
        self.rnn, self.shape = nn.LSTM(2, size, batch_first=True), (1, steps, 2)

    def forward(self, x):
        return self.rnn(x)[0]


class OneStep(Recurrent):
    def forward(self, x, hidden, cell):
        return self.rnn(x, (hidden, cell))

    def example_inputs(self):
        return torch.randn(self.shape), torch.zeros(1, 1, 3), torch.zeros(1, 1, 3)


class Steps(Example):
    shape = (24, 1, 4)

    def __init__(self):
        super().__init__()
        self.cell = nn.Linear(4, 4)

    def forward(self, x):
        state = torch.zeros(1, 4)
        for step in range(len(x)):
            state = torch.sigmoid(self.cell(state) + x[step])
        return state


class Scans(Steps):
    def forward(self, x):
        def step(state, item):
            state = torch.sigmoid(self.cell(state) + item)
            return state, state.clone()

        return scan(step, torch.zeros(1, 4), x)[0]


class Layers(Steps):
    """The loop of `Steps`, over layers that each have their own weights."""

    def __init__(self):
        super().__init__()
        self.cell = nn.ParameterList(torch.randn(4, 4) for _ in range(24))

    def forward(self, x):
        state = torch.zeros(1, 4)
        for step, weight in enumerate(self.cell):
            state = torch.sigmoid(functional.linear(state, weight) + x[step])
        return state


def lstm():
    return Recurrent(10).eval()


def wide_lstm():
    return Recurrent(8, 128).eval()


def lstm_step():
    return OneStep(1).eval()


# The rest.


class Picture(Example):
    shape = (1, 3, 8, 8)

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3)

    def forward(self, image):
        return self.conv(image)


class PermutedPicture(Picture):
    def example_inputs(self):
        return (torch.randn(1, 8, 8, 3).permute(0, 3, 1, 2),)


class Normalizes(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.register_buffer("mean", torch.from_numpy(np.linspace(0, 1, 16, dtype=dtype)))

    def forward(self, x):
        centred = x - self.mean
        return (centred * centred.sigmoid()).float()


def numpy_mean():
    return between(Normalizes(np.float64), (2048, 16)).eval()


def float_mean():
    return between(Normalizes(np.float32), (2048, 16)).eval()


class NormalizedWeight(Example):
    shape = (1, 128, 4, 4)

    def __init__(self):
        super().__init__()
        self.conv = nn.utils.parametrizations.weight_norm(nn.Conv2d(128, 64, 3))

    def forward(self, x):
        return self.conv(x)


class WideLinear(Example):
    shape = (1, 256)

    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(256, 128)

    def forward(self, x):
        return self.fc(x)


class Chain(Example):
    shape = (256, 256)

    def forward(self, x):
        return x.sin().cos().exp().tanh().abs().sqrt().neg()
