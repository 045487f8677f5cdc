// What kernels use of this header is declared already.
