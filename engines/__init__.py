"""How each shipped network is made: one seeded recipe and one model card each."""
