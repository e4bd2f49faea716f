"""Everything that a user can set. The manifest and the command line both derive from these classes."""
