"""Models with numbered modules: stacks of one block, and a zoo in which only some are repeats."""

import io

import torch
from torch import nn

from tests.support.cache import on_disk


class Chain(nn.Module):
    """Calls its submodules in order."""

    def __init__(self, **modules):
        super().__init__()
        for name, module in modules.items():
            self.add_module(name, module)

    def forward(self, x):
        for module in self.children():
            for each in module if isinstance(module, nn.ModuleList) else [module]:
                x = each(x)
        return x


class Block(Chain):
    def __init__(self, width=4, **more):
        super().__init__(fc1=nn.Linear(4, width), fc2=nn.Linear(width, 4), **more)


class Mixer(Chain):
    def __init__(self, width=4):
        super().__init__(up=nn.Linear(4, width), down=nn.Linear(width, 4))


def listed(*modules):
    return nn.ModuleList(modules)


class OneLayer(Chain):
    count = 1

    def __init__(self):
        super().__init__(layers=listed(*(Block() for _ in range(self.count))), head=nn.Linear(4, 2))

    def example_inputs(self):
        return (torch.ones(1, 4),)


class ThreeLayers(OneLayer):
    count = 3


def zoo():
    def linear():
        return nn.Linear(4, 4)

    return Chain(
        layers=listed(*(Block(experts=listed(Mixer(), Mixer())) for _ in range(2))),
        named=Chain(block_0=Block(), block_1=Block(8)),
        resnet=Chain(
            layer1=nn.Sequential(Block(), Block()),
            layer2=nn.Sequential(Block(8, downsample=linear()), Block(8)),
        ),
        heads=listed(linear(), linear()),
        mlp=nn.Sequential(linear(), nn.ReLU(), linear(), nn.ReLU()),
        unlike=nn.Sequential(linear(), nn.LayerNorm(4)),
        features=nn.Sequential(Mixer(2), Block(2), Block(4), Block(8), Mixer(8)),
        stages=nn.Sequential(nn.Sequential(Block()), nn.Sequential(Block(8), Block(8))),
        hybrid=listed(Block(), Mixer(), Block(), Mixer()),
    )


@on_disk
def exported():
    """The zoo as a .pt2, and as a program that names its weights."""
    from executorch.exir import ExecutorchBackendConfig, to_edge

    program, saved = torch.export.export(zoo(), (torch.ones(1, 4),)), io.BytesIO()
    torch.export.save(program, saved)
    config = ExecutorchBackendConfig(external_constants=True)
    return {"graph": saved.getvalue(), "names": to_edge(program).to_executorch(config).buffer}
