"""The pages: the report, and the server."""
