"""RabbitMQ: the topology, and connections that look after themselves."""
