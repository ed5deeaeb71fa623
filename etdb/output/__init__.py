"""Write answers as text and files. Importing these modules does not import pandas."""
