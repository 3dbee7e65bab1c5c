"""The display stage: the live bout's clock, the view that the server pushes to each page, and its store writer."""
