"""The web process: its state, its routes and who may use them."""
