"""Read other projects' truth and predictions into the label schema."""
