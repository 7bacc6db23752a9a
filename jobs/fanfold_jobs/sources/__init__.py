"""Where orders and customers come from."""
