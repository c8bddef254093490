"""One module for each stage, so that a job imports only what it uses."""
