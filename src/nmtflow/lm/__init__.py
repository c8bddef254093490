"""Lowercased word n-gram models for shallow fusion (Crego et al., 2016, section 8.1.1)."""
