"""Plans: the equations, traced once for a clamp pattern and then replayed."""
