"""Compare two snapshots, without using the database.

`matching.match` pairs their nodes. `comparison` then scores the pairs, however they were
made, and finds the first node whose output differs.
"""
