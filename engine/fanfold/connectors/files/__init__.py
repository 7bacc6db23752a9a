"""Sources that are files: CSV, TSV and JSON Lines, as people save them."""
