"""Trying a job with no servers, and nothing sent."""
