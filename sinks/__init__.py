"""PostgreSQL: connections, migrations, pruning, and the tables that ingest writes."""
