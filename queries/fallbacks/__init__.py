"""What stayed on the CPU, why, and at what cost?"""
