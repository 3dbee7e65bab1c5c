"""Training recipe for the motion ensemble. See README.md in this directory."""
