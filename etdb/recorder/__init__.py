"""Store what a script exports, though the script knows nothing of etdb.

The package `hook` runs in the script's process, and writes each export to a temporary folder, the
spool. `session` starts it, in a block of Python or through `command` in another process. When the
script has ended, `exports` reads the spool and `storing` names and loads what it holds.
"""
