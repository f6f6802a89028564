"""Deep One-Class classification (DOC), and its binary baseline."""
