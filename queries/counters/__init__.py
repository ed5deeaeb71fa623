"""Show the figures that a run reports which are not times."""
