"""The demo: a job, stand-ins for the systems that it calls, and the final comparison."""
