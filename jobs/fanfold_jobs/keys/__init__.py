"""How a job file's keys are declared, and the reader and JSON Schema that follow from that."""
