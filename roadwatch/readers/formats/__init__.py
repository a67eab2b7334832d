"""One format in each file. `registry.py` lists them."""
