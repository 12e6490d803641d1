"""A model in use: its file, and raw rows in and labels out."""
