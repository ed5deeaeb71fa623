"""What both reads the database and writes to it."""
