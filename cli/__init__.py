"""The streamsim command: options in, text or JSON out."""
