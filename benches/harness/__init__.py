"""The benchmark: scenarios drive engines over generated data and fill in a report."""
