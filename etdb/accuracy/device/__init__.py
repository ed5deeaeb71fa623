"""Turning what a device logged into snapshots, and finding what to compare them with."""
