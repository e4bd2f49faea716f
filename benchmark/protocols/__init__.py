"""Named, versioned rules for scoring."""
