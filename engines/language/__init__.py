"""Training recipe for FERA-LM's student model and retrieval embeddings. See README.md in this directory."""
