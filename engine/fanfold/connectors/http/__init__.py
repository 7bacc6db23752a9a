"""HTTP: one exchange, and what its reply means."""
