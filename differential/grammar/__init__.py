"""Draws schemas, queries and writes. Its modules call each other as SQL's grammar does."""
