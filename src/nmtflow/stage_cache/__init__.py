"""Stage results by content key: digests, locks, atomic commits, publication, garbage collection."""
