"""What the debugger needs of Python and the frameworks to show values and evaluate expressions."""
