"""The comparator: snapshots in, results out. It knows no database.

`matching.match` pairs the nodes of two snapshots, and `comparison.compare` scores any such pairs,
however they were made, and names the cause.
"""
