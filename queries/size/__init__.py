"""Where do the bytes of a model's files go?"""
