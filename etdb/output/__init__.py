"""Answers as text and files. What the command line imports at start-up needs no pandas."""
