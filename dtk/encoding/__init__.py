"""The engine: the encoder, its CPU and CUDA back ends, and the exact kernel."""
