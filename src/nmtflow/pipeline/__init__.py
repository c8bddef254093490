"""What the rules call: stage functions, their execution through the stage cache, and run status."""
