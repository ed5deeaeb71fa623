"""Each method's graph with its times, sizes, errors and findings, for the report and for export.

`build.diagrams` makes them, and `nodes` describes them.
"""
