"""What a job asks of its machine: threads, memory, signals and whole files."""
