"""Asking people to approve a run or an order, and their decisions."""
