"""The stages of labelling, joined in order. `shot.label_shot` is the place to start reading."""
