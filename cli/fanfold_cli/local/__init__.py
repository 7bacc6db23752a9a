"""Private PostgreSQL and RabbitMQ servers on loopback, for when no URL names any."""
