"""What a caller hands over and is told: options, progress and errors."""
