"""Training and fine-tuning for all architectures."""
