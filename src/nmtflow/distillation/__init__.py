"""Re-translation of a corpus by a teacher, and the selection among its hypotheses."""
