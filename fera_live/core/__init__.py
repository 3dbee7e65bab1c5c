"""Domain types, errors and small utilities. It imports no other package of fera_live."""
