"""A run: its folder, its loop and the choice of its epoch."""
