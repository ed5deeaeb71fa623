"""The estimates of Arm's Vela compiler."""
