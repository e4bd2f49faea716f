"""Define the protocols, which are named and versioned rules for scoring."""
