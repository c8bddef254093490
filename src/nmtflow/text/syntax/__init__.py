"""Recognition of the syntax around text, which translation keeps away from the network."""
