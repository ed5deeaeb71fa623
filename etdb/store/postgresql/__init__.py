"""Everything that is particular to PostgreSQL. Only this package imports psycopg."""
