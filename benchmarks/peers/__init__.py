"""MLflow and Arize Phoenix, taking the standard runs over OTLP into PostgreSQL."""
