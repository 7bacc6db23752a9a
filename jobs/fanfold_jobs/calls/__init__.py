"""What sources, lookups and deliveries share: HTTP endpoints, functions, secrets, pools."""
