"""The whole job in a browser, for one user on this machine."""
