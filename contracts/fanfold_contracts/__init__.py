"""What crosses a process boundary: messages, states, the job file, signatures. No I/O."""
