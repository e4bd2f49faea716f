"""Define the network's layers and heads."""
