"""The typed configuration. All default values are defined in this package."""
