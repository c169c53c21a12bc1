"""Tables, label sheets and nested arrays as streamsim writes them."""
