"""What does the database hold?"""
