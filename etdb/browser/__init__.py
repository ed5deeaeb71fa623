"""`etdb browse`: the terminal browser. Only this package imports Textual."""
