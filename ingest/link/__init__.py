"""The link step, which connects a model's graphs, program and runs after each load.

It reads only stored rows, so files may be loaded in any order. Start at `model.py`. The terms:

- handle: a debug handle. The operators that one ATen operator was decomposed into share it.
- record: an ETRecord. Its *maps* list the handles that each instruction covers.
- step: an instruction, with what the program, the maps or a dump tell about it.
- scope: one graph, either a method's root, a branch or a delegate's body.
- family: the name that an operator and its kernel have in common (`records/kernels.py`).
- pattern: the iterations of a run that have the same sequence of events.
"""
