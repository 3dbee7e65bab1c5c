"""The recipe for the shipped move network. See the model card, README.md."""
