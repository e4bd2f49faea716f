"""Show labels as video overlays, plots and 3D scenes."""
