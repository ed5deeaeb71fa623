"""Everything that is particular to SQLite."""
