"""What a dataset holds, and what a build would do."""
