"""Turn footage and settings into a dataset. `plan` makes a job for each video, and `video` carries one out."""
