"""Feature Decoupling (FD), and the plain autoencoder that it is compared with."""
