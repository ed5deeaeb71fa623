"""Compare the times of two runs: from their profiles, or else from their runners' logs."""
