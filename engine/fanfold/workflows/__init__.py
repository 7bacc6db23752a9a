"""What a workflow is, and how its durable calls are carried out."""
