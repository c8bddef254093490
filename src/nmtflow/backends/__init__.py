"""Device-specific implementations of the models."""
