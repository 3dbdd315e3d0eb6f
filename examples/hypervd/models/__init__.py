"""The network, its loss and its checkpoints."""
