"""Strict, sandboxed Jinja. Compiling raises UsageError and rendering raises Failed."""
