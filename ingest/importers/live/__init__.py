"""Objects in memory -> the records that files give. Only this package imports torch or executorch.

Importing the package itself, or `kinds`, imports neither.
"""
