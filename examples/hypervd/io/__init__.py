"""Text files and tables, read as people save them and written atomically."""
