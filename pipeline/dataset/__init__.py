"""A dataset on disk.

Three jobs are kept apart: `folder` says where files lie, `records` what the dataset holds, and `cache` what can be
computed again.
"""
