"""What every layer above the core shares: checks, metrics, threads, memory and files."""
