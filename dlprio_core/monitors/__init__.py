"""Runtime monitors, on arrays."""
