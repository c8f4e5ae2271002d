"""Long jobs, and jobs of several processes."""
