"""Translation metrics, significance tests, the simplification analysis and human ranking."""
