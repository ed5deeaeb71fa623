"""What test cases did a bundled program bring?"""
