"""What a command prints: results, progress and notes."""
