"""Runs the same statements on headwater and on a reference that keeps its own keys and rows."""
