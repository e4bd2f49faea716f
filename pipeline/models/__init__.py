"""The pretrained models that DynaCam can run, and how their weights are fetched."""
