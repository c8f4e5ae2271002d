"""What writing and reading a recording need of Python."""
