"""Conversion of a corpus to training examples: tokenize, align, encode."""
