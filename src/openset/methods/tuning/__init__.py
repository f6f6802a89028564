"""Training a copy of the last blocks of a backbone, which is what ``fit --tune`` does."""
