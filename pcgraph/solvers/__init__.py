"""Ways to lower the energy by moving the free neurons. `table` lists them."""
