"""The PostgreSQL store: tables, migrations and every statement."""
