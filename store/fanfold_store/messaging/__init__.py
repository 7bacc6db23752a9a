"""What instances send and wait for: the outbox, the inbox, dialogs, callbacks, approvals."""
