"""Calls to outside systems. Each makes one attempt and says how it went through `outcomes`."""
