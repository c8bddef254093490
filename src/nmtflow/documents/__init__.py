"""Translation of documents. The text is replaced, and everything else is preserved."""
