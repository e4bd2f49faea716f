"""Plan the paths along which virtual cameras film a source."""
