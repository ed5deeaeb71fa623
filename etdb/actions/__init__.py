"""What needs several layers, such as running, merging and reporting."""
