"""Named entities: recognition and target-language formatting (Crego et al., 2016, section 4.3)."""
