"""What `import streamsim` offers."""
