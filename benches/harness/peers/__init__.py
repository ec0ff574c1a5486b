"""The Python peers. Each module runs as its own process and times its own calls."""
