"""FERA-LM: a retrieval-augmented language model that predicts the priority independently and explains the call."""
