"""What did the backends take, and what stayed on the CPU?"""
