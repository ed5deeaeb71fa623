"""Run a program through the user's own command, as on a device. It needs no ExecuTorch."""
