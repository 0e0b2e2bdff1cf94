"""The two encoders, their CPU and CUDA back ends, and the exact kernel."""
