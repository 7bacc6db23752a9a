"""Keeping what records send: files by their digest, and documents that refer to them."""
