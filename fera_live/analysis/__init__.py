"""The stages that turn frames and hits into poses, moves, touches and calls."""
