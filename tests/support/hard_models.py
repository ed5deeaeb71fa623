"""Models whose graphs are out of the ordinary."""

import torch
from torch import nn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch._higher_order_ops.while_loop import while_loop


@torch.library.custom_op("etdb_test::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)
# Lowering needs an out variant to call, though nothing here runs it.
_LIBRARY = torch.library.Library("etdb_test", "FRAGMENT")
_LIBRARY.define("twice.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")


class Custom(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return self.second(twice(self.first(x)))

    def example_inputs(self):
        return (torch.randn(2, 4),)


class KvCache(nn.Module):
    def __init__(self):
        super().__init__()
        self.key = nn.Linear(4, 4).requires_grad_(False)
        self.register_buffer("cache", torch.zeros(8, 4))

    def forward(self, x, position):
        self.cache.index_copy_(0, position, self.key(x))
        return torch.softmax(x @ self.cache.T, -1)

    def example_inputs(self):
        return torch.randn(1, 4), torch.tensor([2])


class NestedBranches(nn.Module):
    """A cond in a map in a cond, with an addition at each depth, and a second cond after it."""

    def forward(self, rows, x):
        def per_row(row, x):
            y = torch.cond(row.sum() > 0, lambda r: (r + r).sigmoid(), lambda r: r.erf(), [row])
            return y + x

        def mapped(rows, x):
            return map_rows(per_row, rows, x.tan()) + rows

        y = torch.cond(x.sum() > 0, mapped, lambda rows, x: rows.cumsum(0), [rows, x])
        return torch.cond(y.sum() > 0, lambda y: y.atan(), lambda y: y.asinh() + y, [y])

    def example_inputs(self):
        return torch.tensor([[1.0, 2.0], [-1.0, -2.0], [3.0, 1.0]]), torch.ones(2)


class Scan(nn.Module):
    def forward(self, rows):
        def step(total, row):
            total = total + row.sin()
            return total, total.cos()

        total, each = scan(step, rows[0].tanh(), rows)
        return total.exp(), each

    def example_inputs(self):
        return (torch.randn(3, 4),)


class While(nn.Module):
    def forward(self, count, x):
        return while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x.sin()), (count, x))[1]

    def example_inputs(self):
        return torch.tensor(0), torch.randn(3)


class Trained(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 2)

    def forward(self, x, label):
        prediction = self.linear(x)
        return nn.functional.cross_entropy(prediction, label), prediction.detach().argmax(1)

    def example_inputs(self):
        return torch.randn(3, 4), torch.tensor([0, 1, 0])


class DynamicEncoder(nn.Module):
    dynamic_shapes = ({1: torch.export.Dim("tokens", min=2, max=32)},)

    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)

    def forward(self, x):
        return self.layer(x)

    def example_inputs(self):
        return (torch.randn(1, 5, 8),)


class CalledTwice(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared, self.once = nn.Linear(4, 4), nn.Tanh()

    def forward(self, x):
        return self.shared(self.once(self.shared(x)))

    def example_inputs(self):
        return (torch.randn(2, 4),)
