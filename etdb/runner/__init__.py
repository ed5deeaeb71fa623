"""Run a stored program on this machine, in a child process, and store the result as a run."""
