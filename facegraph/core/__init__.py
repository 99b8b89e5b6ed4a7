"""Embeddings and labels in, decisions out. Nothing here reads a photo or a data set's format."""
