"""Drivers that let the same test run against headwater and each other Paimon implementation."""
