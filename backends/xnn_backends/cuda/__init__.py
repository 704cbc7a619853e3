"""NVIDIA GPUs: plain CuPy, and kernels written in CUDA C from the shared plan."""
