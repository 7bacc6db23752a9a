"""A source that is a paged JSON API."""
