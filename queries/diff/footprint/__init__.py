"""Compare the size or the RAM of two builds, layer by layer. No run is needed."""
