"""What the readers return. Every field has been checked and holds the type that it declares."""
