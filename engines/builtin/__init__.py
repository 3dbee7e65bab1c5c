"""The training recipe of the built-in detector and pose model."""
