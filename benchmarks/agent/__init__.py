"""What metering costs the application."""
