"""The one-file HTML report.

`sections` turns answers into `parts`, with figures from `charts`; `page` turns those into HTML,
and the scripts in `static` draw them. To add a section, write a function in `sections` and list it
in `etdb/report/gather.py`.
"""
