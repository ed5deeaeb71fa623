"""The most important facts about a model, in a few sentences."""
