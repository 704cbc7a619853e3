"""The compiled back end for CPUs: LLVM IR with explicit vectors, and threads as workers."""
