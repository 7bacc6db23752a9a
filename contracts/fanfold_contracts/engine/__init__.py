"""What the engine's processes share: messages, states, signatures and limits."""
