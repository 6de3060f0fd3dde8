"""The process that reads Kafka, and what watches over it. Start at service.py."""
