"""One module per engine. `registry.ENGINES` lists them."""
