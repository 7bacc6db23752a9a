"""An instance's row, its journal, and which owner runs it."""
