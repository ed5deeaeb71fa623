"""What does a graph consist of?"""
