"""Pictures of what a model learned."""
