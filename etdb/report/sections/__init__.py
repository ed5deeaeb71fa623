"""Each function here takes answers and returns one `Section`. None of them reads the database."""
