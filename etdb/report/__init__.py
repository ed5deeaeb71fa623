"""The one-file HTML report.

`sections` turns answers into `parts`, with figures from `charts`; `blocks` and `page` turn those
into HTML, and the scripts in `static` draw them. Every question gets a section of tables. To give
one charts, write a function in `sections` and list it in `gather.py`.
"""
