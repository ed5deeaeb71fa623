"""Real dumps with other timings, written by ExecuTorch's own serializer."""

import copy
from functools import cache

from executorch.devtools.etdump.serialize import (
    deserialize_from_etdump_flatcc,
    serialize_to_etdump_flatcc,
)

from tests.support.cases import DATA


@cache
def retimed(case, factors, slow_kernel=None, delay=0):
    """The last iteration of a case or a dump, once for each factor and that many times as long.

    The kernel whose name holds `slow_kernel` takes `delay` ticks more, as does all around it.
    """
    data = case if isinstance(case, bytes) else (DATA / case / "run.etdp").read_bytes()
    dump = deserialize_from_etdump_flatcc(data)
    last = dump.run_data[-1]
    last.events = [event for event in last.events if event.profile_event]
    dump.run_data = [copy.deepcopy(last) for _ in factors]
    clock = 1000
    for block, factor in zip(dump.run_data, factors, strict=True):
        events = [event.profile_event for event in block.events]
        origin = min(event.start_time for event in events)
        slow = [e.end_time for e in events if slow_kernel and slow_kernel in (e.name or "")]
        for event in events:
            event.start_time, event.end_time = (
                clock + round(factor * (time - origin)) + delay * sum(time >= end for end in slow)
                for time in (event.start_time, event.end_time)
            )
        clock = max(event.end_time for event in events) + 1000
    return serialize_to_etdump_flatcc(dump)
