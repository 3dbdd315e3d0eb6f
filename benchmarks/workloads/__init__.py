"""What speed.py times: each of our calls, beside its peers."""
