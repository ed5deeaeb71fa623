"""Counters: the figures that a run reports which are not times of events."""

from etdb.store.schema.columns import flag, integer, owner, real, table, text

run_counter = table(
    "run_counter",
    "One figure that a runner printed, or that a backend reported. Prefer the view `counter`.",
    owner("run_id", "run", "The run."),
    text("origin", "What reported it: console log, etdb run, or the backend's name."),
    integer("position", "Its place among the run's counters of that origin."),
    text("method_name", "The method that was running, if the files say.", null=True),
    integer("instruction_position", "The delegate call, if it is of one.", null=True),
    text("name", "Its name, as reported."),
    real("value", "Its sum over iteration_count iterations; or else a level, such as a size."),
    text("unit", "cycles, us, bytes, beats, count or the like."),
    integer(
        "iteration_count", "The iterations that it is a sum over; null for a level.", null=True
    ),
    text("meaning", "What it counts, in words.", null=True),
    text("note", "Why it should not be taken at face value.", null=True),
    real("capacity", "For the use of a pool, that pool's size."),
    flag("is_main", "True for those that sum up the run, which `etdb counters` states first."),
)
