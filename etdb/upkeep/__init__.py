"""Change what a database already holds: tag and remove."""
