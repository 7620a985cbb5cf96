"""Reading users' data into splits."""
