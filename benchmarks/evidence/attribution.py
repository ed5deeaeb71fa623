"""Measure how much of the time that XNNPACK reports lands on a module or a conversion.

Exports and profiles the tests' MobileNet-like network and transformer. Run it from the top of the
checkout: python -m benchmarks.evidence.attribution
"""

import tempfile
from pathlib import Path

import etdb
from tests.support.exports import build
from tests.support.networks import MobileNet, Transformer

SHARES = """
select
    100.0 * sum(duration_ticks) filter (where kind = 'backend' and is_named)
        / sum(duration_ticks) filter (where kind = 'backend') as of_reported,
    100.0 * sum(duration_ticks) filter (where kind = 'backend' and is_named)
        / sum(duration_ticks) filter (where name = 'DELEGATE_CALL') as of_calls
from (
    select *, part_name like '% conversions)' or exists (
        select 1 from event_operator join operator on operator.id = operator_id
        where event_id = event.id and module != ''
    ) as is_named
    from event
) as event
join sample on sample.event_id = event.id
"""


def main() -> None:
    for model in (MobileNet, Transformer):
        for lowering in ("xnnpack", "int8"):
            built = build(model, lowering)
            with tempfile.TemporaryDirectory() as folder, etdb.connect(Path(folder, "a")) as db:
                db.load(built.record, built.program, built.profile(["forward"] * 30))
                [(reported, calls)] = db.sql(SHARES).to_numpy()
            print(
                f"{model.__name__}, {lowering}: {reported:.1f}% of what XNNPACK reports, "
                f"{calls:.1f}% of its delegate calls"
            )


if __name__ == "__main__":
    main()
