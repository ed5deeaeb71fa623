"""Models with a loop, each followed by what a fix makes of it."""

import torch
from torch import nn

from tests.support.mistaken_models import Example, Steps


class BothWays(Example):
    shape = (1, 10, 2)

    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(2, 3, batch_first=True, bidirectional=True)

    def forward(self, x):
        return self.rnn(x)[0]


class ForwardStep(nn.Module):
    """One step of `BothWays`, with the weights of one direction."""

    suffix = ""

    def __init__(self):
        super().__init__()
        weights = BothWays().rnn.state_dict()
        self.rnn = nn.LSTM(2, 3, batch_first=True)
        self.rnn.load_state_dict({key: weights[key + self.suffix] for key in self.rnn.state_dict()})

    def forward(self, x, hidden, cell):
        return self.rnn(x, (hidden, cell))

    def example_inputs(self):
        return torch.randn(1, 1, 2), torch.zeros(1, 1, 3), torch.zeros(1, 1, 3)


class BackwardStep(ForwardStep):
    suffix = "_reverse"


class SingleStep(Steps):
    def forward(self, item, state):
        return torch.sigmoid(self.cell(state) + item)

    def example_inputs(self):
        return torch.randn(1, 4), torch.zeros(1, 4)


class RowByRow(Example):
    """No step needs the one before."""

    shape = (24, 1, 4)

    def __init__(self, width=4):
        super().__init__()
        self.cell = nn.Linear(4, width)

    def step(self, row):
        return torch.sigmoid(self.cell(row))

    def forward(self, x):
        return torch.stack([self.step(row) for row in x])


class AllRows(RowByRow):
    def forward(self, x):
        return self.step(x)


def wide_row_by_row():
    """Its weights fill the file, so its loop counts only by its time."""
    return RowByRow(8192)


def wide_all_rows():
    return AllRows(8192)


class WideSteps(Example):
    """Each step needs the one before, though `project` does not."""

    shape = (24, 1, 4)

    def __init__(self):
        super().__init__()
        self.project, self.cell = nn.Linear(4, 256), nn.Linear(256, 256)

    def forward(self, x):
        state = torch.zeros(1, 256)
        for item in x:
            state = torch.sigmoid(self.cell(state) + self.project(item))
        return state


class ProjectsFirst(WideSteps):
    def forward(self, x):
        state = torch.zeros(1, 256)
        for item in self.project(x):
            state = torch.sigmoid(self.cell(state) + item)
        return state
