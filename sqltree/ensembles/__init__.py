"""Models of many trees."""
