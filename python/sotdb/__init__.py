"""sotdb: gdb for graph capture."""
