"""The passes in order. Knows no one model or file layout."""
