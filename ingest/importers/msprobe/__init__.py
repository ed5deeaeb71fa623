"""msprobe's dump folders."""
