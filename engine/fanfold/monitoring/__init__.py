"""What a replica shows of itself: metrics, logs and traces."""
