"""Tables, text, and a classifier of your own."""
