"""NVIDIA GPUs: plain CuPy, and kernels written in CUDA C by the shared compiler."""
