"""Reading, cleaning and mixing corpora."""
