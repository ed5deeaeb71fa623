"""The step after each load that derives every link between graphs, instructions and events.

It works from stored rows alone, which is why files may arrive in any order.
"""
