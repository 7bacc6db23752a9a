"""What holds for a whole root or a whole deployment: flags, audit, tracking, owners, rates."""
