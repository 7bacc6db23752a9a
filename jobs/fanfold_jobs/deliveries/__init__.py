"""Handing a record's document to a delivery system."""
