"""Tables: rows of measurements and categories, or embeddings that the user has made."""
