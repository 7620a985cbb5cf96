"""The database `review.sqlite`."""
