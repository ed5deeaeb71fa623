"""`Database.profile`: from an eager module to stored, measured builds.

`answer.py` takes each recipe through `lowering.py`, `storing.py` and a run. All of it needs torch.
"""
