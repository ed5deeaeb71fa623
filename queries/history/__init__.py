"""How did a model change across builds and runs?"""
