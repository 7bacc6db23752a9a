"""What sources, lookups and deliveries share: requests, functions, limits, secrets and pools."""
