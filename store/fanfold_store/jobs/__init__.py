"""The statements about jobs, runs and the ledger. Nothing else in the store imports them."""
