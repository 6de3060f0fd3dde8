"""Everything that writes to PostgreSQL."""
